//! A Fleet's policy document.

use std::collections::{BTreeMap, BTreeSet};

use crate::spec::AwsCluster;
use crate::spec::OnAws;
use remuda_model::fleet::Pool;
use remuda_model::format::serialized_name;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::iam::abridge::abridge;
use crate::iam::scope::Subject;
use crate::iam::{Access, GRANTS, Scope, When};

/// How many characters a managed policy may have, apart from white space.
pub const LONGEST_POLICY: usize = 6144;
/// The lengths that names are cut to, one after the other, until the policy fits.
const NAME_LENGTHS: [usize; 5] = [48, 32, 24, 16, 8];

/// An IAM policy. It serializes as IAM takes it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Policy {
    version: &'static str,
    statement: Vec<Statement>,
    /// Where it is wider than it might be, or cannot be used as it is.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Statement {
    #[serde(skip_serializing_if = "Option::is_none")]
    sid: Option<String>,
    effect: &'static str,
    action: BTreeSet<String>,
    #[serde(serialize_with = "one_or_many")]
    resource: BTreeSet<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    condition: Value,
}

/// The least policy under which a Fleet's pools can be planned, or with [`Access::Write`] also applied.
pub fn policy(fleet: &str, aws: &AwsCluster, pools: &[Pool], access: Access) -> Policy {
    let draft = |longest_name, has_ids| {
        draft(
            &Subject {
                fleet,
                aws,
                pools,
                longest_name,
            },
            access,
            has_ids,
        )
    };
    let fits = |policy: &Policy| policy.size() <= LONGEST_POLICY;
    let whole = [true, false]
        .into_iter()
        .map(|has_ids| draft(usize::MAX, has_ids))
        .find(fits);
    let cut = || {
        let (length, mut policy) = NAME_LENGTHS
            .into_iter()
            .map(|name_length| (name_length, draft(name_length, false)))
            .find(|pair| fits(&pair.1))?;
        policy.notes.push(format!(
            "to fit IAM's size limit, names are matched by their first {length} characters"
        ));
        Some(policy)
    };
    let mut policy = whole.or_else(cut).unwrap_or_else(|| {
        let mut policy = draft(usize::MAX, true);
        policy.notes.push(format!(
            "the policy has {} characters, and a managed one may have {LONGEST_POLICY}; \
             put it inline on a role, or share its statements between several",
            policy.size()
        ));
        policy
    });
    let hidden = pools.iter().filter(|pool| {
        pool.machine.aws().instance_profile.is_some() && pool.machine.aws().node_role.is_none()
    });
    policy.notes.extend(hidden.filter(|_| access == Access::Write).map(|pool| {
        format!("pool {} names only a profile, so any role may be passed; add its nodeRole to narrow that", pool.name)
    }));
    policy
}

fn draft(subject: &Subject<'_>, access: Access, has_ids: bool) -> Policy {
    let mut actions: BTreeMap<Scope, BTreeSet<String>> = BTreeMap::new();
    // A Fleet with no pools still has to find that it has no machines.
    let applies = |when: &When| subject.any(*when) || *when == When::Always;
    for grant in GRANTS
        .iter()
        .filter(|grant| grant.access <= access && grant.when.iter().any(applies))
    {
        // With no boundary the two are the same roles, and one statement takes less room.
        let is_every_role = grant.scope == Scope::UnboundedRoles && !subject.any(When::Boundary);
        let scope = if is_every_role {
            Scope::MadeRoles
        } else {
            grant.scope
        };
        actions.entry(scope).or_default().extend(grant.actions());
    }
    if !has_ids {
        drop_covered(&mut actions);
    }
    let mut statements: Vec<Statement> = Vec::new();
    for (scope, action) in actions {
        for (at, (resource, condition)) in subject.statements(scope).into_iter().enumerate() {
            let resource = if has_ids {
                resource
            } else {
                resource
                    .into_iter()
                    .map(|resource| abridge(scope, resource))
                    .collect()
            };
            let sid = has_ids.then(|| {
                if at == 0 {
                    serialized_name(&scope)
                } else {
                    format!("{}{}", serialized_name(&scope), at + 1)
                }
            });
            let new = Statement {
                sid,
                effect: "Allow",
                action: action.clone(),
                resource,
                condition,
            };
            match statements
                .iter_mut()
                .find(|earlier| !has_ids && earlier.can_hold(&new))
            {
                _ if new.resource.is_empty() => {}
                Some(earlier) => {
                    earlier.action.extend(new.action);
                    earlier.resource.extend(new.resource);
                }
                None => statements.push(new),
            }
        }
    }
    Policy {
        version: "2012-10-17",
        statement: statements,
        notes: Vec::new(),
    }
}

/// Takes an action out of a scope that lies within another which has it too.
fn drop_covered(actions: &mut BTreeMap<Scope, BTreeSet<String>>) {
    use Scope::*;
    let within = [
        (OwnGroups, ClusterTagged),
        (UnderNodeGroups, ClusterTagged),
        (OwnInEc2, ClusterTagged),
        (NodeRoles, AnyRole),
    ];
    for (narrow, wide) in within {
        let covered = actions.get(&wide).cloned().unwrap_or_default();
        // Putting the cluster's tag back must not depend on that tag.
        let is_needed = |action: &String| !covered.contains(action) || action.ends_with("Tags");
        actions
            .entry(narrow)
            .and_modify(|own| own.retain(is_needed));
    }
}

impl Statement {
    /// Whether the two allow no more as one. An action never applies to another service's resources, and each of IAM's
    /// applies to one kind of them.
    fn can_hold(&self, other: &Statement) -> bool {
        let services = |statement: &Statement| {
            let of = |arn: &String| match Vec::from_iter(arn.split([':', '/']))[..] {
                [_, _, "iam", _, _, kind, ..] => Some(format!("iam:{kind}")),
                [_, _, service, ..] => Some(service.to_owned()),
                _ => None,
            };
            BTreeSet::from_iter(statement.resource.iter().filter_map(of))
        };
        self.condition == other.condition
            && services(self).is_disjoint(&services(other))
            && [self, other]
                .iter()
                .all(|statement| !statement.resource.contains("*"))
    }
}

fn one_or_many<S: Serializer>(values: &BTreeSet<String>, out: S) -> Result<S::Ok, S::Error> {
    match values.first().filter(|_| values.len() == 1) {
        Some(one) => one.serialize(out),
        None => values.serialize(out),
    }
}

impl Policy {
    /// Its size as IAM counts it.
    pub fn size(&self) -> usize {
        serde_json::to_string(self)
            .unwrap_or_default()
            .chars()
            .count()
    }
}
