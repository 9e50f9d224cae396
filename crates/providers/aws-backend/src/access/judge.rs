//! Whether the cluster admits a role's nodes, and how to make it. There is no I/O here.

use std::time::Duration;

use remuda_model::phrase::quote;
use remuda_model::time::Time;

use super::aws_auth::{NODES, WINDOWS_PROXY};
use super::{LINUX_ENTRY, NodeAccess, WINDOWS_ENTRY, entry_type};
use crate::fault::one_line;
use crate::finding::{Finding, Fix, Known};
use crate::needs::RoleNeeds;
use crate::role::users::Users;

/// How far two of AWS's clocks may differ.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// What is known about one role.
#[derive(Debug, Clone)]
pub(crate) struct Facts {
    /// As the AWS CLI takes it: `--region R --cluster-name C`.
    pub cluster_flags: String,
    pub uses_entries: bool,
    pub arn: String,
    /// `apply` has yet to create it.
    pub is_new: bool,
    pub created: Option<Time>,
    pub admission: Known<NodeAccess>,
    /// Empty unless [`turns_on_users`].
    pub users: Known<Users>,
}

/// Whether the verdict depends on who else runs as the role.
pub(crate) fn turns_on_users(need: &RoleNeeds, admission: &Known<NodeAccess>) -> bool {
    need.is_windows || (!need.needs_access && *admission == Ok(NodeAccess::None))
}

pub(crate) fn judge(need: &RoleNeeds, facts: &Facts) -> Vec<Finding> {
    let about = need.about("node access of role");
    if !need.needs_access {
        return restore(need, facts).into_iter().collect();
    }
    let mut findings = Vec::new();
    let verdict = match &facts.admission {
        Ok(admission) => admit(need, facts, admission),
        Err(fault) => {
            findings.push(about.unverified("whether the cluster admits its nodes", fault));
            None
        }
    };
    let others = facts.users.iter().flat_map(|users| &users.linux);
    let linux: Vec<_> = need
        .linux_pools
        .iter()
        .chain(others)
        .filter(|_| need.is_windows)
        .collect();
    if let [first, rest @ ..] = &linux[..] {
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(" and {} more", rest.len())
        };
        let message = format!(
            "Linux nodes use it too ({}{more}). A role has one access entry, for Linux or for Windows, and EKS \
             takes {WINDOWS_PROXY} off a mapping that Linux groups share. Give the Windows pool its own nodeRole, \
             or `createRole: true`.",
            one_line(first)
        );
        // An entry is the Linux nodes' too. A group more in aws-auth takes nothing from them.
        let is_harmless =
            |finding: &Finding| !need.launches && matches!(finding.fixes[..], [Fix::Map { .. }]);
        let about = need.about("Windows role");
        let works = verdict.is_none() && facts.admission.is_ok();
        findings.push(if works {
            about.warns(message)
        } else {
            about.blocks(message)
        });
        findings.extend(verdict.filter(is_harmless));
        return findings;
    }
    if let Err(fault) = &facts.users {
        findings.push(
            need.about("Windows role")
                .unverified("whether Linux nodes use it too", fault),
        );
    }
    findings.extend(verdict);
    findings
}

/// Judges a role whose nodes must be admitted.
fn admit(need: &RoleNeeds, facts: &Facts, admission: &NodeAccess) -> Option<Finding> {
    let about = need.about("node access of role");
    let wanted = entry_type(need.is_windows);
    let is_windows = need.is_windows;
    let entry = format!(
        "{} --principal-arn {}",
        facts.cluster_flags,
        quote(&facts.arn)
    );
    let create = format!("aws eks create-access-entry {entry} --type {wanted}");
    let recreate = format!("aws eks delete-access-entry {entry} && {create}");
    let new_entry = |replaces| Fix::CreateEntry {
        arn: facts.arn.clone(),
        is_windows,
        replaces,
    };
    let map = [Fix::Map {
        arn: facts.arn.clone(),
        is_windows,
    }];
    Some(match admission {
        NodeAccess::Entry { .. } if facts.is_new => about.fixable(
            format!("Its access entry is that of a deleted role of this name. `apply` makes a new {wanted} one."),
            [Fix::DeleteStaleEntry { arn: facts.arn.clone() }, new_entry(false)],
        ),
        NodeAccess::Entry { kind, created } if kind == wanted => {
            created.zip(facts.created).filter(|(entry, role)| *entry + CLOCK_SLACK < *role)?;
            about
                .warns("Its access entry is older than the role, and so may admit no node.".to_owned())
                .with_command(recreate)
        }
        NodeAccess::Entry { kind, .. } if kind == WINDOWS_ENTRY => {
            about.warns(format!("Its access entry is {kind}, and Linux nodes are meant to have {wanted}."))
        }
        NodeAccess::Entry { kind, .. } if kind == LINUX_ENTRY && facts.users.is_ok() => {
            let message = format!(
                "Its access entry is {kind}, under which Windows pods reach no Service. No Linux node uses the role, \
                 so `apply` replaces it with an {wanted} one."
            );
            about.fixable(message, [new_entry(true)]).with_command(recreate)
        }
        NodeAccess::Entry { kind, .. } => {
            let message = format!("Its access entry is {}, and its nodes need {wanted}.", one_line(kind));
            about
                .blocks(format!("{message} Use another role, or replace the entry if nothing needs it."))
                .with_command(recreate)
        }
        NodeAccess::Mapping { groups } if !groups.iter().any(|group| group == NODES) => about
            .blocks(format!("aws-auth maps it, but not to {NODES}. Use another role, or fix the mapping."))
            .with_command("kubectl -n kube-system edit configmap aws-auth".to_owned()),
        _ if facts.uses_entries && (*admission == NodeAccess::None || need.gets_managed_windows) => {
            let message = format!("It has no access entry. `apply` creates one of type {wanted}.");
            about.fixable(message, [new_entry(false)]).with_command(create)
        }
        NodeAccess::Mapping { groups } if is_windows && !groups.iter().any(|group| group == WINDOWS_PROXY) => about
            .fixable(
                format!(
                    "Its mapping in aws-auth lacks {WINDOWS_PROXY}, so its pods reach no Service. `apply` adds that."
                ),
                map,
            ),
        NodeAccess::Mapping { .. } => about.warns(format!(
            "EKS takes it out of aws-auth once the managed groups of pool {} are deleted, although other nodes use it. \
             `apply` maps it again within seconds, and those nodes are refused meanwhile. An access entry would stay.",
            need.last_managed.as_ref()?
        )),
        NodeAccess::None if is_windows => {
            about.fixable(format!("It is not in aws-auth. `apply` maps it as a node role, with {WINDOWS_PROXY}."), map)
        }
        NodeAccess::None => about.fixable("It is not in aws-auth. `apply` maps it as a node role.".to_owned(), map),
    })
}

/// EKS admits a managed Linux group's role itself, and unmaps it with the last such group, whoever else needs it.
fn restore(need: &RoleNeeds, facts: &Facts) -> Option<Finding> {
    let about = need.about("node access of role");
    let arn = facts.arn.clone();
    if facts.is_new && matches!(facts.admission, Ok(NodeAccess::Entry { .. })) {
        let message =
            "Its access entry is that of a deleted role of this name. `apply` deletes it.";
        return Some(about.fixable(message.to_owned(), [Fix::DeleteStaleEntry { arn }]));
    }
    let users = match (&facts.admission, &facts.users) {
        (Ok(NodeAccess::None), Ok(users)) => users,
        (Err(fault), _) | (_, Err(fault)) => {
            return Some(about.unverified("whether other nodes lose their access", fault))
                .filter(|finding| finding.is_transient);
        }
        _ => return None,
    };
    let user = users.windows.iter().chain(&users.linux).next()?;
    let is_windows = !users.windows.is_empty();
    let fix = match facts.uses_entries {
        true => Fix::CreateEntry {
            arn,
            is_windows,
            replaces: false,
        },
        false => Fix::Map { arn, is_windows },
    };
    Some(about.fixable(
        format!("The cluster does not admit it, though {user} uses it. `apply` restores that."),
        [fix],
    ))
}

#[cfg(test)]
mod tests {
    use remuda_model::prerequisite::Remedy::{self, *};
    use remuda_provider::Fault;

    use super::*;
    use crate::needs::GenerationUse;

    fn need(is_windows: bool) -> RoleNeeds {
        RoleNeeds {
            is_windows,
            needs_access: true,
            launches: true,
            ..RoleNeeds::default()
        }
    }

    fn facts(uses_entries: bool, admission: NodeAccess) -> Facts {
        let cluster_flags = String::new();
        let arn = "r".to_owned();
        let users = Ok(Users::default());
        Facts {
            cluster_flags,
            uses_entries,
            arn,
            is_new: false,
            created: None,
            admission: Ok(admission),
            users,
        }
    }

    #[test]
    fn a_role_that_goes_with_a_managed_pool_is_warned_of_while_another_pool_uses_it() {
        let pool = |backend: &str, is_target| {
            let spec = remuda_model::fleet::MachineSpec {
                backend: backend.into(),
                ..Default::default()
            };
            GenerationUse {
                pool: backend.into(),
                spec,
                is_target,
                has_machines: true,
                ..GenerationUse::default()
            }
        };
        let beside_asg = |other: GenerationUse, admission| {
            verdict(
                &RoleNeeds::of("r", &[&pool("asg", true), &other]),
                &facts(false, admission),
            )
        };
        assert_eq!(
            beside_asg(pool("eks", false), mapping(&[NODES])),
            (vec![Warns], vec![])
        );
        assert_eq!(beside_asg(pool("eks", false), NodeAccess::None).0, [Fixes]);
        for (other, admission) in [
            (pool("eks", true), mapping(&[NODES])),
            (pool("ec2", false), mapping(&[NODES])),
            (pool("eks", false), entry(LINUX_ENTRY)),
        ] {
            assert_eq!(beside_asg(other, admission), (vec![], vec![]));
        }
    }

    fn entry(kind: &str) -> NodeAccess {
        NodeAccess::Entry {
            kind: kind.into(),
            created: Some(Time(0)),
        }
    }

    fn mapping(groups: &[&str]) -> NodeAccess {
        NodeAccess::Mapping {
            groups: groups.iter().map(|group| (*group).to_owned()).collect(),
        }
    }

    fn verdict(need: &RoleNeeds, facts: &Facts) -> (Vec<Remedy>, Vec<Fix>) {
        let findings = judge(need, facts);
        (
            findings
                .iter()
                .map(|finding| finding.prerequisite.remedy)
                .collect(),
            findings
                .into_iter()
                .flat_map(|finding| finding.fixes)
                .collect(),
        )
    }

    fn create(is_windows: bool, replaces: bool) -> Vec<Fix> {
        vec![Fix::CreateEntry {
            arn: "r".into(),
            is_windows,
            replaces,
        }]
    }

    fn map(is_windows: bool) -> Vec<Fix> {
        vec![Fix::Map {
            arn: "r".into(),
            is_windows,
        }]
    }

    fn used_by_linux(facts: Facts) -> Facts {
        Facts {
            users: Ok(Users {
                linux: vec!["i-1".into()],
                windows: vec![],
            }),
            ..facts
        }
    }

    #[test]
    fn a_role_is_admitted_in_the_way_that_the_cluster_uses() {
        for (is_windows, uses_entries, admission, remedies, fixes) in [
            (
                false,
                true,
                NodeAccess::None,
                vec![Fixes],
                create(false, false),
            ),
            (true, false, NodeAccess::None, vec![Fixes], map(true)),
            (false, true, mapping(&[NODES]), vec![], vec![]),
            (true, true, mapping(&[NODES]), vec![Fixes], map(true)),
            (true, true, mapping(&[NODES, WINDOWS_PROXY]), vec![], vec![]),
            (
                false,
                false,
                mapping(&["system:masters"]),
                vec![Blocks],
                vec![],
            ),
            (false, true, entry("EC2_LINUX"), vec![], vec![]),
            (false, true, entry("EC2_WINDOWS"), vec![Warns], vec![]),
            (
                true,
                true,
                entry("EC2_LINUX"),
                vec![Fixes],
                create(true, true),
            ),
            (true, true, entry("STANDARD"), vec![Blocks], vec![]),
        ] {
            let case = format!("{is_windows} {uses_entries} {admission:?}");
            assert_eq!(
                verdict(&need(is_windows), &facts(uses_entries, admission)),
                (remedies, fixes),
                "{case}"
            );
        }
    }

    #[test]
    fn a_managed_windows_group_gets_its_entry_before_eks_can_make_a_linux_one() {
        let need = RoleNeeds {
            gets_managed_windows: true,
            ..need(true)
        };
        assert_eq!(
            verdict(&need, &facts(true, mapping(&[NODES, WINDOWS_PROXY]))).1,
            create(true, false)
        );
    }

    #[test]
    fn an_entry_that_linux_nodes_may_need_is_never_replaced() {
        let linux_entry = facts(true, entry("EC2_LINUX"));
        assert_eq!(
            verdict(&need(true), &used_by_linux(linux_entry.clone())),
            (vec![Blocks], vec![])
        );
        let unknown = Facts {
            users: Err(Fault::Fatal("denied".into())),
            ..linux_entry
        };
        assert_eq!(
            verdict(&need(true), &unknown),
            (vec![Warns, Blocks], vec![])
        );
    }

    #[test]
    fn a_shared_role_that_is_in_service_still_gets_its_group_back() {
        let idle = RoleNeeds {
            launches: false,
            ..need(true)
        };
        let stripped = used_by_linux(facts(false, mapping(&[NODES])));
        assert_eq!(verdict(&idle, &stripped), (vec![Warns, Fixes], map(true)));
        assert_eq!(verdict(&need(true), &stripped), (vec![Blocks], vec![]));
    }

    #[test]
    fn a_managed_groups_role_is_restored_only_for_nodes_that_use_it() {
        let need = RoleNeeds {
            needs_access: false,
            ..need(false)
        };
        let unmapped = facts(false, NodeAccess::None);
        assert_eq!(verdict(&need, &unmapped), (vec![], vec![]));
        assert_eq!(
            verdict(&need, &used_by_linux(unmapped)),
            (vec![Fixes], map(false))
        );
    }

    #[test]
    fn an_entry_from_before_its_role_is_noticed() {
        let stale = Facts {
            created: Some(Time(0) + CLOCK_SLACK * 2),
            ..facts(true, entry("EC2_LINUX"))
        };
        assert_eq!(verdict(&need(false), &stale), (vec![Warns], vec![]));
        let fixes = verdict(
            &need(false),
            &Facts {
                is_new: true,
                ..stale
            },
        )
        .1;
        assert_eq!(
            fixes,
            [
                vec![Fix::DeleteStaleEntry { arn: "r".into() }],
                create(false, false)
            ]
            .concat()
        );
    }
}
