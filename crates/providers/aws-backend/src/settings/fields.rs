//! Finds the fields of one of the SDK's types that are set, and that no code here knows.
//!
//! The SDK has no reflection but `Debug`, which names every field, also one that a later release of it adds.

use std::collections::BTreeSet;
use std::fmt::Debug;

use remuda_model::cloud::ForeignSetting;

/// The set fields that are not `known`, by AWS's names and without their values.
///
/// `known` has dotted paths with spaces between them. A path covers all below it, and `PATH=VALUE` only that value.
pub(crate) fn unknown(value: &impl Debug, known: &[&str]) -> Vec<ForeignSetting> {
    let is_known = |(path, value): &(String, String)| {
        known
            .iter()
            .flat_map(|words| words.split_whitespace())
            .any(|word| match word.split_once('=') {
                Some(default) => default == (path.as_str(), value.as_str()),
                None => path
                    .strip_prefix(word)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
            })
    };
    let paths = BTreeSet::from_iter(
        leaves(value)
            .into_iter()
            .filter(|pair| !is_known(pair))
            .map(|(path, _)| path),
    );
    paths
        .iter()
        .map(|path| ForeignSetting {
            field: as_aws_spells(path),
            value: "set".to_owned(),
        })
        .collect()
}

/// Each value that is present and not empty, with its path.
fn leaves(value: &impl Debug) -> Vec<(String, String)> {
    let text = format!("{value:#?}");
    let mut found = Vec::new();
    let mut path: Vec<(usize, &str)> = Vec::new();
    for line in text.lines() {
        let depth = line.len() - line.trim_start().len();
        let mut rest = line.trim_start();
        path.retain(|(above, _)| *above < depth);
        let is_name = |name: &str| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "_#".contains(c))
        };
        if let Some((name, value)) = rest.split_once(": ").filter(|(name, _)| is_name(name)) {
            path.push((depth, name.trim_start_matches("r#")));
            rest = value;
        }
        let leaf = rest
            .strip_suffix(',')
            .filter(|leaf| !["None", "[]", "{}", "\"\"", ")", "]", "}"].contains(leaf));
        let names = || Vec::from_iter(path.iter().map(|(_, name)| *name)).join(".");
        found.extend(leaf.map(|leaf| (names(), leaf.trim_matches('"').to_owned())));
    }
    found
}

fn as_aws_spells(path: &str) -> String {
    let capital = |word: &str| {
        let mut letters = word.chars();
        String::from_iter(
            letters
                .next()
                .map(|first| first.to_ascii_uppercase())
                .into_iter()
                .chain(letters),
        )
    };
    Vec::from_iter(
        path.split('.')
            .map(|name| String::from_iter(name.split('_').map(capital))),
    )
    .join(".")
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::*;

    use super::*;

    #[test]
    fn a_field_that_is_set_and_not_known_is_named_without_its_value() {
        let disk = |keeps: bool| {
            let ebs = LaunchTemplateEbsBlockDevice::builder()
                .volume_size(9)
                .delete_on_termination(!keeps)
                .build();
            LaunchTemplateBlockDeviceMapping::builder().ebs(ebs).build()
        };
        let data = ResponseLaunchTemplateData::builder()
            .kernel_id("a: secret,\n    key_name: x")
            .key_name("")
            .set_security_groups(Some(Vec::new()))
            .placement(
                LaunchTemplatePlacement::builder()
                    .tenancy(Tenancy::Host)
                    .build(),
            )
            .cpu_options(LaunchTemplateCpuOptions::builder().build())
            .block_device_mappings(disk(false));
        let known = [
            "user_data block_device_mappings.ebs.volume_size",
            "block_device_mappings.ebs.delete_on_termination=true",
        ];
        let names = |data: &ResponseLaunchTemplateData| {
            Vec::from_iter(
                unknown(data, &known)
                    .into_iter()
                    .map(|setting| setting.field),
            )
        };
        assert_eq!(
            names(&data.clone().build()),
            ["KernelId", "Placement.Tenancy"]
        );
        assert_eq!(
            names(&data.block_device_mappings(disk(true)).build())[0],
            "BlockDeviceMappings.Ebs.DeleteOnTermination"
        );
    }
}
