//! The labels and taints that a self-managed group's nodes register with, as far as they can be read.

use remuda_aws::bootstrap::Inherited;
use remuda_model::api::{Labels, Taint};
use remuda_model::fleet::Settings;

use crate::tags::AUTOSCALER;

/// Whether EKS, eksctl or remuda sets a label for its own use.
pub(crate) fn is_system_label(key: &str) -> bool {
    [
        "eks.amazonaws.com/",
        "alpha.eksctl.io/",
        "remuda.dev/",
        "kubernetes.io/",
    ]
    .iter()
    .any(|prefix| key.starts_with(prefix))
}

/// Adds what a group's tags tell Cluster Autoscaler about its nodes.
pub(crate) fn add_from_tags(settings: &mut Settings, tags: &Labels) {
    let prefix = format!("{AUTOSCALER}/node-template/");
    for (key, value) in tags {
        match key
            .strip_prefix(&prefix)
            .and_then(|rest| rest.split_once('/'))
        {
            Some(("label", key)) => add_label(settings, &format!("{key}={value}")),
            Some(("taint", key)) => add_taint(settings, &format!("{key}={value}")),
            _ => {}
        }
    }
}

/// Adds what user data writes out. A value that a script works out when it runs is left out.
pub(crate) fn add_from_user_data(settings: &mut Settings, user_data: &Inherited) {
    user_data
        .labels
        .iter()
        .for_each(|label| add_label(settings, label));
    user_data
        .taints
        .iter()
        .for_each(|taint| add_taint(settings, taint));
}

fn add_label(settings: &mut Settings, text: &str) {
    if let Some((key, value)) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty() && !is_system_label(key))
    {
        settings.labels.insert(key.to_owned(), value.to_owned());
    }
}

fn add_taint(settings: &mut Settings, text: &str) {
    let Some((pair, effect)) = text.rsplit_once(':') else {
        return;
    };
    let Ok(effect) = serde_json::from_value(effect.into()) else {
        return;
    };
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let taint = Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect,
    };
    if settings
        .taints
        .iter()
        .all(|other| !other.collides_with(&taint))
    {
        settings.taints.push(taint);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_written_out_is_read() {
        let mut settings = Settings::default();
        let script = "bootstrap.sh --kubelet-extra-args '--node-labels=tier=web,id=$ID,alpha.eksctl.io/a=b \
                      --register-with-taints=\"team=ml:NoSchedule,odd:Never\"'";
        add_from_user_data(&mut settings, &Inherited::read(script.as_bytes()));
        let tag = |key: &str, value: &str| {
            (
                format!("{AUTOSCALER}/node-template/{key}"),
                value.to_owned(),
            )
        };
        add_from_tags(
            &mut settings,
            &[tag("label/a.io/b", "c"), tag("taint/team", "ml:NoSchedule")].into(),
        );
        assert_eq!(
            serde_json::json!(settings.labels),
            serde_json::json!({"a.io/b": "c", "tier": "web"})
        );
        assert_eq!(
            Vec::from_iter(settings.taints.iter().map(Taint::to_string)),
            ["team=ml:NoSchedule"]
        );
    }
}
