//! The Deployments of the controllers: their versions and feature gates.

use remuda_engine::{Fault, Objects};
use semver::Version;
use serde_json::Value;

use crate::json::{count, items, label, name, text};
use crate::kinds::DEPLOYMENT;

const GATES: &str = "--feature-gates";

/// A controller, and where it is usually installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Controller {
    pub namespace: &'static str,
    pub name: &'static str,
    /// Its `cluster.x-k8s.io/provider` label.
    provider: &'static str,
}

pub(crate) const CORE: Controller = Controller {
    namespace: "capi-system",
    name: "capi-controller-manager",
    provider: "cluster-api",
};
pub(crate) const AWS: Controller = Controller {
    namespace: "capa-system",
    name: "capa-controller-manager",
    provider: "infrastructure-aws",
};
pub(crate) const KEOS: Controller = Controller {
    namespace: "kube-system",
    name: "keoscluster-controller-manager",
    provider: "",
};

/// A feature gate, and whether it is on where the arguments do not name it.
pub(crate) type FeatureGate = (&'static str, bool);
pub(crate) const MACHINE_POOL: FeatureGate = ("MachinePool", true);
pub(crate) const ENABLE_IAM: FeatureGate = ("EKSEnableIAM", false);
/// The provider exits at start if this is on without [`ENABLE_IAM`].
pub(crate) const ADD_ROLES: FeatureGate = ("EKSAllowAddRoles", false);

impl Controller {
    /// Its Deployment, in its usual place or any other.
    pub(crate) fn find(self, objects: &dyn Objects) -> Result<Option<Value>, Fault> {
        if let Some(found) = objects.get(DEPLOYMENT, self.namespace, self.name)? {
            return Ok(Some(found));
        }
        let is_it = |object: &Value| {
            name(object) == self.name
                || label(object, "cluster.x-k8s.io/provider") == Some(self.provider)
        };
        Ok(objects.list(DEPLOYMENT, "")?.into_iter().find(is_it))
    }
}

/// A Deployment's containers, and which is the controller's.
pub(crate) fn containers(deployment: &Value) -> (&[Value], usize) {
    let all = items(&deployment["spec"]["template"]["spec"]["containers"]);
    (
        all,
        all.iter()
            .position(|object| object["name"] == "manager")
            .unwrap_or(0),
    )
}

fn manager(deployment: &Value) -> &Value {
    let (all, index) = containers(deployment);
    all.get(index).unwrap_or(&Value::Null)
}

/// The controller's arguments.
pub(crate) fn arguments(deployment: &Value) -> Vec<String> {
    items(&manager(deployment)["args"])
        .iter()
        .map(|arg| text(arg).to_owned())
        .collect()
}

/// The tag of the controller's image.
pub(crate) fn tag(deployment: &Value) -> &str {
    let image = text(&manager(deployment)["image"])
        .split('@')
        .next()
        .unwrap_or_default();
    image
        .rsplit('/')
        .next()
        .and_then(|last| last.split_once(':'))
        .map_or("", |(_, tag)| tag)
}

/// `None` if the tag is no version. A vendor's suffix, as in `v2.9.2-keos.1`, does not make a version earlier.
pub(crate) fn is_at_least(tag: &str, least: &Version) -> Option<bool> {
    let version = Version::parse(tag.trim_start_matches('v')).ok()?;
    let is_early = ["alpha", "beta", "rc"]
        .iter()
        .any(|stage| version.pre.starts_with(stage));
    Some(
        if is_early {
            version
        } else {
            Version::new(version.major, version.minor, version.patch)
        } >= *least,
    )
}

/// Whether every pod runs the Deployment's newest template, and is available.
pub(crate) fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let wanted = count(&deployment["spec"]["replicas"]).unwrap_or(1);
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && wanted > 0
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|field| count(&status[field]) == Some(wanted))
}

/// Each argument that lists gates: its place, and the list.
fn lists(arguments: &[String]) -> impl DoubleEndedIterator<Item = (usize, &str)> {
    arguments
        .iter()
        .enumerate()
        .filter_map(|(index, argument)| {
            let follows_flag = index > 0 && arguments[index - 1] == GATES;
            Some((
                index,
                if follows_flag {
                    argument
                } else {
                    argument.strip_prefix(GATES)?.strip_prefix('=')?
                },
            ))
        })
}

/// Whether these arguments leave a gate on.
pub(crate) fn is_on(arguments: &[String], (gate, default): FeatureGate) -> bool {
    let mut pairs = lists(arguments)
        .flat_map(|(_, list)| list.split(','))
        .filter_map(|pair| pair.split_once('='));
    pairs
        .rfind(|(key, _)| key.trim() == gate)
        .map_or(default, |(_, value)| {
            matches!(&*value.trim().to_lowercase(), "true" | "t" | "1")
        })
}

/// The arguments with these gates on, and all else as it was.
pub(crate) fn with_gates(arguments: &[String], gates: &[FeatureGate]) -> Vec<String> {
    let off = Vec::from_iter(
        gates
            .iter()
            .filter(|gate| !is_on(arguments, **gate))
            .map(|(gate, _)| *gate),
    );
    let mut changed = arguments.to_vec();
    let (index, list) = lists(arguments)
        .next_back()
        .unwrap_or((arguments.len(), ""));
    if off.is_empty() {
        return changed;
    }
    let kept = list.split(',').filter(|pair| {
        !pair.is_empty() && !off.contains(&pair.split('=').next().unwrap_or(pair).trim())
    });
    let pairs = Vec::from_iter(
        kept.map(str::to_owned)
            .chain(off.iter().map(|gate| format!("{gate}=true"))),
    )
    .join(",");
    match changed.get_mut(index) {
        Some(argument) => argument.replace_range(argument.len() - list.len().., &pairs),
        None => changed.push(format!("{GATES}={pairs}")),
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turned_on(arguments: &str) -> String {
        let arguments = Vec::from_iter(arguments.split(' ').map(str::to_owned));
        let changed = with_gates(&arguments, &[MACHINE_POOL, ENABLE_IAM]);
        assert_eq!(with_gates(&changed, &[MACHINE_POOL, ENABLE_IAM]), changed);
        changed.join(" ")
    }

    #[test]
    fn gates_are_turned_on_however_the_flag_is_written() {
        assert_eq!(
            turned_on("--feature-gates=EKS=true,MachinePool=false -v"),
            "--feature-gates=EKS=true,MachinePool=true,EKSEnableIAM=true -v"
        );
        assert_eq!(
            turned_on("--feature-gates ROSA=false"),
            "--feature-gates ROSA=false,EKSEnableIAM=true"
        );
        assert_eq!(turned_on("-v"), "-v --feature-gates=EKSEnableIAM=true");
        assert_eq!(
            turned_on("--feature-gates=EKSEnableIAM=True"),
            "--feature-gates=EKSEnableIAM=True"
        );
    }

    #[test]
    fn a_vendors_suffix_is_no_earlier_version_but_a_candidate_is() {
        let verdicts = [
            "v2.9.2",
            "v2.9.2-keos.1",
            "v2.10.0",
            "v2.9.3-rc.1",
            "v2.9.2-rc.1",
            "v2.9.1",
            "latest",
        ];
        let yes = Some(true);
        let no = Some(false);
        assert_eq!(
            verdicts.map(|tag| is_at_least(tag, &Version::new(2, 9, 2))),
            [yes, yes, yes, yes, no, no, None]
        );
    }
}
