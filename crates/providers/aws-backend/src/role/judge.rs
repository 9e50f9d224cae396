//! What a role that remuda is to keep lacks. There is no I/O here.

use std::collections::BTreeSet;

use remuda_aws::iam::names::name_in;
use remuda_aws::iam::nodes::is_built_in;

use super::{Role, boundary};
use crate::facts::mark;
use crate::finding::{Finding, Fix, Known};
use crate::needs::RoleNeeds;

/// A role's policies, by ARN.
#[derive(Debug, Clone, Default)]
pub(crate) struct Policies {
    pub attached: BTreeSet<String>,
    /// Those that are wanted and that IAM does not know.
    pub unknown: BTreeSet<String>,
    /// The permissions boundary that each of its pools asks for.
    pub boundaries: BTreeSet<Option<String>>,
}

/// Judges a role that pools ask for with `createRole`, and so want these policies.
pub(crate) fn judge(
    need: &RoleNeeds,
    wanted: &BTreeSet<String>,
    found: &Known<(Option<Role>, Policies)>,
) -> Vec<Finding> {
    let name = &need.role;
    let about = need.about("role");
    let (
        role,
        policies @ Policies {
            attached, unknown, ..
        },
    ) = match found {
        Ok(found) => found,
        Err(fault) => return vec![about.unverified("whether it exists", fault)],
    };
    let missing: BTreeSet<_> = wanted
        .iter()
        .filter(|policy| !attached.contains(*policy) && !unknown.contains(*policy))
        .collect();
    let mut findings =
        Vec::from_iter(
            unknown
                .intersection(wanted)
                .map(|arn| match is_built_in(arn) {
                    true => about.warns(format!(
                        "IAM has no policy {arn}, so the role does without it."
                    )),
                    false => about.blocks(format!(
                        "IAM has no policy {arn}. Check createRole.policies."
                    )),
                }),
        );
    let (bound, obstacle) = boundary::choose(&about, role.as_ref(), policies);
    findings.extend(obstacle);
    let marks: BTreeSet<_> = wanted
        .iter()
        .map(|arn| mark(arn))
        .chain(bound.as_deref().map(boundary::mark))
        .collect();
    let attach = || {
        missing.iter().map(|arn| Fix::Attach {
            role: name.clone(),
            policy: (*arn).clone(),
        })
    };
    let note = |marks| Fix::Mark {
        role: name.clone(),
        marks,
    };
    match role {
        None => {
            let with = if missing.is_empty() {
                String::new()
            } else {
                format!(", with {}", names(missing.clone()))
            };
            let within = bound
                .as_deref()
                .map(|arn| format!(", bounded by {}", name_in(arn)))
                .unwrap_or_default();
            let fixes = [
                Fix::CreateRole {
                    role: name.clone(),
                    boundary: bound,
                },
                note(marks),
            ];
            let message = format!("It does not exist. `apply` creates it{with}{within}.");
            findings.push(about.fixable(message, fixes.into_iter().chain(attach())));
        }
        Some(role) if !role.is_ours && !missing.is_empty() => findings.push(about.warns(format!(
            "remuda did not create it, so it is used as it is, without {}.",
            names(missing.clone())
        ))),
        Some(role) if role.is_ours => {
            match (bound, role.own_boundary()) {
                (Some(arn), _) if role.boundary.as_ref() != Some(&arn) => {
                    let message =
                        format!("`apply` makes {} its permissions boundary.", name_in(&arn));
                    let bound = Fix::Bound {
                        role: name.clone(),
                        boundary: arn,
                    };
                    findings.push(about.fixable(message, [note(marks.clone()), bound]));
                }
                (None, Some(arn)) => {
                    let message = format!(
                        "No pool asks for the boundary {} any more. `apply` removes it.",
                        name_in(arn)
                    );
                    findings.push(about.fixable(
                        message,
                        [Fix::Unbound { role: name.clone() }, note(marks.clone())],
                    ));
                }
                _ => {}
            }
            let dropped: Vec<_> = attached
                .difference(wanted)
                .filter(|arn| role.marks.contains(&mark(arn)))
                .collect();
            if !dropped.is_empty() {
                let message = format!(
                    "No pool asks for {} any more. `apply` detaches that.",
                    names(dropped.clone())
                );
                let detach = dropped.iter().map(|arn| Fix::Detach {
                    role: name.clone(),
                    policy: (*arn).clone(),
                });
                findings.push(about.fixable(message, detach.chain([note(marks.clone())])));
            }
            if !missing.is_empty() {
                let message = format!(
                    "It lacks {}. `apply` attaches that.",
                    names(missing.clone())
                );
                findings.push(about.fixable(message, [note(marks)].into_iter().chain(attach())));
            }
        }
        Some(_) => {}
    }
    findings
}

fn names<'a>(arns: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(arns.into_iter().map(|arn| name_in(arn))).join(", ")
}

#[cfg(test)]
mod tests {
    use remuda_model::prerequisite::Remedy;

    use super::*;

    fn set(names: &[&str]) -> BTreeSet<String> {
        names
            .iter()
            .map(|name| format!("arn:aws:iam::aws:policy/{name}"))
            .collect()
    }

    fn judged(
        role: Option<Role>,
        wanted: &[&str],
        attached: &[&str],
        unknown: &[&str],
    ) -> Vec<Finding> {
        let policies = Policies {
            attached: set(attached),
            unknown: set(unknown),
            ..Policies::default()
        };
        judge(
            &RoleNeeds {
                launches: true,
                ..RoleNeeds::default()
            },
            &set(wanted),
            &Ok((role, policies)),
        )
    }

    #[test]
    fn only_policies_that_remuda_attached_are_detached() {
        let role = Role {
            is_ours: true,
            marks: set(&["A", "B"]).iter().map(|text| mark(text)).collect(),
            ..Role::default()
        };
        let findings = judged(Some(role.clone()), &["A"], &["A", "B", "ByHand"], &[]);
        let detached = findings[0].fixes.iter().filter_map(|fix| match fix {
            Fix::Detach { policy, .. } => Some(policy.clone()),
            _ => None,
        });
        assert_eq!(
            (findings.len(), BTreeSet::from_iter(detached)),
            (1, set(&["B"]))
        );
        assert_eq!(judged(Some(role), &["A"], &["A", "ByHand"], &[]), []);
    }

    #[test]
    fn anothers_role_is_never_changed() {
        let findings = judged(Some(Role::default()), &["A"], &["B"], &[]);
        assert_eq!(
            (
                findings.len(),
                findings[0].prerequisite.remedy,
                findings[0].fixes.len()
            ),
            (1, Remedy::Warns, 0)
        );
    }

    #[test]
    fn an_unknown_policy_blocks_only_if_the_user_named_it() {
        let unknown = ["AmazonEKS_CNI_Policy", "Typo"];
        let remedies = judged(None, &unknown, &[], &unknown)
            .into_iter()
            .map(|finding| finding.prerequisite.remedy);
        assert_eq!(
            Vec::from_iter(remedies),
            [Remedy::Warns, Remedy::Blocks, Remedy::Fixes]
        );
    }
}
