//! Whether quotas and subnets have room for a plan. There is no I/O here.

use remuda_aws::catalog::instance_type;
use remuda_aws::spec::{OnAws, Os};
use remuda_model::prerequisite::Demand;

use crate::finding::{About, Finding, Known};
use crate::instances::Instance;
use crate::tags;

/// One of EC2's limits on running vCPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VcpuQuota {
    pub code: &'static str,
    pub families: &'static str,
    pub is_spot: bool,
}

/// The letters that a type's name starts with, a name for them, and the codes of the on-demand and the spot quota.
const VCPU_QUOTAS: &[(&[&str], &str, &str, &str)] = &[
    (
        &["a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"],
        "standard",
        "L-1216C47A",
        "L-34B43A08",
    ),
    (&["dl"], "DL", "L-6E869C2A", "L-85EED4F7"),
    (&["f"], "F", "L-74FC7D96", "L-88CF9481"),
    (&["g", "gr", "vt"], "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    (&["hpc"], "HPC", "L-F7808C92", ""),
    (&["inf"], "Inf", "L-1945791B", "L-B5D1601B"),
    (&["p"], "P", "L-417A185B", "L-7212CCBC"),
    (&["trn"], "Trn", "L-2C3B7624", "L-6B0D517C"),
    (&["u"], "high memory", "L-43DA4232", ""),
    (&["x"], "X", "L-7295265B", "L-E3A00192"),
];

impl VcpuQuota {
    pub(crate) fn of(kind: &str, is_spot: bool) -> Option<VcpuQuota> {
        let letters = kind.split(|c: char| !c.is_ascii_lowercase()).next()?;
        let (_, families, on_demand, spot) =
            *VCPU_QUOTAS.iter().find(|row| row.0.contains(&letters))?;
        let code = match is_spot {
            true if kind.starts_with("p5") => "L-C4BD4855",
            true => spot,
            false => on_demand,
        };
        (!code.is_empty()).then_some(VcpuQuota {
            code,
            families,
            is_spot,
        })
    }

    /// The quotas that a pool's first choice of type counts against.
    pub(crate) fn all_of(demand: &Demand) -> impl Iterator<Item = VcpuQuota> {
        let kind = demand
            .launch
            .generation
            .spec
            .aws()
            .instance_types
            .first()
            .filter(|_| demand.launches > 0);
        let markets = [false, true]
            .into_iter()
            .filter(|is_spot| percent_in(demand, *is_spot) > 0);
        markets.filter_map(move |is_spot| VcpuQuota::of(kind?, is_spot))
    }

    fn used_by(self, instance: &Instance) -> u64 {
        let counts = VcpuQuota::of(&instance.kind, instance.is_spot)
            .is_some_and(|quota| quota.code == self.code);
        if counts {
            instance_type(&instance.kind)
                .map_or(instance.vcpus, |instance_type| instance_type.vcpus)
                .into()
        } else {
            0
        }
    }
}

/// How much of a pool is in a market, apart from its on-demand base.
fn percent_in(demand: &Demand, is_spot: bool) -> u64 {
    let on_demand = demand
        .launch
        .generation
        .spec
        .aws()
        .spot
        .as_ref()
        .map_or(100, |spot| spot.on_demand_percent.min(100));
    (if is_spot { 100 - on_demand } else { on_demand }).into()
}

/// Judges one vCPU quota. `running` is all of the region's instances; `own` those with the Fleet's tags.
pub(crate) fn vcpus(
    quota: VcpuQuota,
    demands: &[Demand],
    found: Known<(u64, &[Instance], &[Instance])>,
) -> Option<Finding> {
    let market = if quota.is_spot { "spot" } else { "on-demand" };
    let subject = format!("vCPU quota for {market} {} instances", quota.families);
    let mut asking = demands
        .iter()
        .filter(|demand| VcpuQuota::all_of(demand).any(|vcpu_quota| vcpu_quota == quota))
        .peekable();
    let (limit, running, own) = match found {
        Ok(found) => found,
        Err(fault) => {
            return Some(
                About::pool(&asking.peek()?.launch.pool, subject)
                    .unverified("whether it has room", &fault),
            );
        }
    };
    let mut used: u64 = running.iter().map(|instance| quota.used_by(instance)).sum();
    for demand in asking {
        let launch = &demand.launch;
        let percent = percent_in(demand, quota.is_spot);
        let types = &launch.generation.spec.aws().instance_types;
        let here = types
            .iter()
            .filter(|kind| VcpuQuota::of(kind, quota.is_spot) == Some(quota));
        let size =
            |kind: &String| instance_type(kind).map(|instance_type| u64::from(instance_type.vcpus));
        let sizes: Vec<_> = here
            .map(|kind| size(kind).unwrap_or((launch.shape.allocatable.cpu as u64).div_ceil(1000)))
            .collect();
        let new = sizes.iter().min().copied().unwrap_or(0) * percent;

        // In hundredths. An old machine gives back its own size, which may be smaller or of another quota.
        let is_old = |instance: &&Instance| {
            tags::value(&instance.tags, tags::POOL) == launch.pool
                && tags::value(&instance.tags, tags::GENERATION) != launch.generation.name
        };
        let old: Vec<_> = own
            .iter()
            .filter(is_old)
            .map(|instance| quota.used_by(instance) * 100)
            .collect();
        let old = old
            .iter()
            .sum::<u64>()
            .checked_div(old.len() as u64)
            .unwrap_or(new);
        let net = |extra: u32| {
            let launches = u64::from(demand.launches);
            let extra = u64::from(extra.min(demand.launches));
            (launches * new).saturating_sub((launches - extra) * old) / 100
        };
        let peak = net(demand.peak_extra)
            .max(u64::from(demand.peak_extra.min(demand.launches)) * new / 100);
        if peak > 0 && used + peak > limit {
            let message = format!(
                "It is {limit}, with {used} in use, and the pool needs up to {peak} more. \
                 Raise it, or lower rollout.maxSurge."
            );
            let about = About {
                matters_now: percent == 100 && sizes.len() == types.len(),
                ..About::pool(&launch.pool, subject)
            };
            return Some(about.blocks(message).with_command(increase(
                "ec2",
                quota.code,
                used + peak,
            )));
        }
        used += net(demand.lasting_extra);
    }
    None
}

/// Judges a limit on groups, given as the limit and how many exist. `quota` is its service and code.
pub(crate) fn groups(
    what: &str,
    quota: (&str, &str),
    demands: &[&Demand],
    found: Known<(u64, u64)>,
) -> Option<Finding> {
    let largest = demands
        .iter()
        .filter(|demand| demand.new_groups > 0)
        .max_by_key(|demand| demand.new_groups)?;
    let about = About::pool(&largest.launch.pool, format!("quota of {what}"));
    let (limit, used) = match found {
        Ok(found) => found,
        Err(fault) => return Some(about.unverified("whether it has room", &fault)),
    };
    // Each pool's old groups go before the next pool rolls, so only one pool's new ones are sure to count.
    let least = u64::from(largest.new_groups);
    let most = demands
        .iter()
        .map(|demand| u64::from(demand.new_groups))
        .sum::<u64>();
    let finding = match limit.saturating_sub(used) {
        free if free < least => about.blocks(format!(
            "It is {limit}, with {used} in use, and the pool needs {least} more."
        )),
        free if free < most => about.warns(format!(
            "It is {limit}, with {used} in use, and the plan may need {most} more."
        )),
        _ => return None,
    };
    Some(finding.with_command(increase(quota.0, quota.1, used + most)))
}

/// Judges each zone's subnets. `free` gives a subnet's free addresses.
pub(crate) fn addresses(
    demands: &[Demand],
    is_ipv6: bool,
    free: impl Fn(&str) -> Option<u64>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut spent = Vec::<(&Vec<String>, u64, u64)>::new();
    for demand in demands.iter().filter(|demand| demand.launches > 0) {
        let launch = &demand.launch;
        let zones = &demand.launch.settings.zones;
        let share = |machines: u32| u64::from(machines).div_ceil(zones.len() as u64);
        // The CNI fills the first interface at once, and keeps a second warm as soon as there is a pod.
        let types = launch
            .generation
            .spec
            .aws()
            .instance_types
            .iter()
            .filter_map(|kind| instance_type(kind));
        let usual = types
            .map(|instance_type| {
                u64::from(instance_type.addresses_per_interface * instance_type.interfaces.min(2))
            })
            .max()
            .unwrap_or(1);
        let usual = if is_ipv6 || launch.generation.spec.aws().os == Os::Windows {
            1
        } else {
            usual
        };
        for (zone, subnets) in launch
            .generation
            .pins
            .subnets
            .iter()
            .filter(|(zone, _)| zones.contains(zone))
        {
            let Some(free) = subnets.iter().map(|id| free(id)).sum::<Option<u64>>() else {
                continue;
            };
            let before = spent.iter().filter(|(theirs, ..)| *theirs == subnets);
            let (least, likely) = before.fold((0, 0), |sum, pair| (sum.0 + pair.1, sum.1 + pair.2));
            let machines = share(demand.peak_extra);
            let subject = format!("addresses in {zone}");
            // With fewer launches than zones, this zone may get none.
            let about = About {
                matters_now: demand.launches as usize >= zones.len(),
                ..About::pool(&launch.pool, subject)
            };
            let state = format!(
                "{} has {free} free, for {machines} more machines at once",
                subnets.join(" with ")
            );
            if machines > 0 && free < least + machines {
                findings.push(about.blocks(format!(
                    "{state}. Name other subnets, or lower rollout.maxSurge."
                )));
            } else if machines > 0 && free < likely + machines * usual {
                findings.push(about.warns(format!(
                    "{state}. With the VPC CNI, each takes about {usual}."
                )));
            }
            spent.push((
                subnets,
                share(demand.lasting_extra),
                share(demand.lasting_extra) * usual,
            ));
        }
    }
    findings
}

fn increase(service: &str, code: &str, value: u64) -> String {
    format!(
        "aws service-quotas request-service-quota-increase --service-code {service} --quota-code {code} \
         --desired-value {value}"
    )
}

#[cfg(test)]
mod tests;
