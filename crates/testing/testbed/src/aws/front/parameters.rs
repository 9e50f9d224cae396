//! The public SSM parameters that name EKS's images.

use serde_json::{Value, json};

use super::{Call, faults};
use crate::aws::client::Reply;
use crate::aws::images::{Family, Image};

const PUBLIC: &str = "/aws/service/";
const LAST_AL2_MINOR: u32 = 32;

/// Answers a call that asks only for public parameters. Any other is moto's.
pub(super) fn serve(call: &Call, region: &str, newer: bool) -> Option<Reply> {
    let parameter = |name: &str| {
        Some(json!({
            "Name": name, "Type": "String", "DataType": "text", "Value": value(name, newer)?,
            "Version": 1 + u8::from(newer), "ARN": format!("arn:aws:ssm:{region}::parameter{name}"),
        }))
    };
    let body: Value = match call.action.as_str() {
        "GetParameter" => {
            match parameter(call.param("Name").filter(|name| name.starts_with(PUBLIC))?) {
                Some(found) => json!({"Parameter": found}),
                None => return Some(faults::error("ssm", 400, "ParameterNotFound", "")),
            }
        }
        "GetParameters" => {
            let names: Vec<_> = (1..)
                .map_while(|n| call.param(&format!("Names.{n}")))
                .collect();
            if !names.iter().all(|name| name.starts_with(PUBLIC)) {
                return None;
            }
            let found: Vec<_> = names.iter().filter_map(|name| parameter(name)).collect();
            let missing: Vec<_> = names
                .iter()
                .filter(|name| parameter(name).is_none())
                .collect();
            json!({"Parameters": found, "InvalidParameters": missing})
        }
        _ => return None,
    };
    Some(Reply::new(
        200,
        "application/x-amz-json-1.1",
        body.to_string(),
    ))
}

fn value(name: &str, newer: bool) -> Option<String> {
    let (folder, leaf) = name.strip_prefix(PUBLIC)?.rsplit_once('/')?;
    let (folder, release) = folder
        .rsplit_once('/')
        .filter(|(above, _)| above.contains('/'))
        .unwrap_or((folder, ""));
    let (family, version, arm) = image_at(folder)?;
    let is_named = |newer: &bool| {
        let own = Image {
            family,
            arm,
            newer: *newer,
        }
        .release(version);
        let date = own.rsplit('-').next().unwrap_or_default();
        match family {
            Family::Bottlerocket => release == own,
            _ => {
                release.starts_with("amazon-eks-")
                    && release.ends_with(&format!("-{version}-v{date}"))
            }
        }
    };
    let newer = match (family, release) {
        (Family::Al2023 | Family::Al2, "recommended")
        | (Family::Bottlerocket, "latest")
        | (Family::Windows, "") => newer,
        _ => [false, true].into_iter().find(is_named)?,
    };
    let minor: u32 = version.strip_prefix("1.")?.parse().ok()?;
    let image = Image { family, arm, newer };
    match (family, leaf) {
        (Family::Al2, _) if minor > LAST_AL2_MINOR => None,
        (_, "image_id") => Some(image.id()),
        (Family::Al2023 | Family::Al2, "release_version")
        | (Family::Bottlerocket, "image_version") => Some(image.release(version)),
        _ => None,
    }
}

/// The family, the Kubernetes version, and whether it is for Arm.
fn image_at(folder: &str) -> Option<(Family, &str, bool)> {
    match *folder.split('/').collect::<Vec<_>>() {
        ["eks", "optimized-ami", version, ref flavour @ ..] => match *flavour {
            [
                "amazon-linux-2023",
                "x86_64",
                "standard" | "nvidia" | "neuron",
            ] => Some((Family::Al2023, version, false)),
            ["amazon-linux-2023", "arm64", "standard" | "nvidia"] => {
                Some((Family::Al2023, version, true))
            }
            ["amazon-linux-2" | "amazon-linux-2-gpu"] => Some((Family::Al2, version, false)),
            ["amazon-linux-2-arm64"] => Some((Family::Al2, version, true)),
            _ => None,
        },
        ["bottlerocket", variant, arch @ ("x86_64" | "arm64")] => {
            let version = variant.strip_prefix("aws-k8s-")?;
            let version = version
                .trim_end_matches("-fips")
                .trim_end_matches("-nvidia");
            Some((Family::Bottlerocket, version, arch == "arm64"))
        }
        ["ami-windows-latest", edition] => match *edition.split('-').collect::<Vec<_>>() {
            [
                "Windows_Server",
                "2019" | "2022" | "2025",
                "English",
                "Core" | "Full",
                "EKS_Optimized",
                version,
            ] => Some((Family::Windows, version, false)),
            _ => None,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_parameter_names_resolve() {
        let id = |family, arm| {
            Some(
                Image {
                    family,
                    arm,
                    newer: false,
                }
                .id(),
            )
        };
        for (folder, expected) in [
            (
                "eks/optimized-ami/1.34/amazon-linux-2023/arm64/nvidia/recommended",
                id(Family::Al2023, true),
            ),
            (
                "eks/optimized-ami/1.34/amazon-linux-2023/arm64/neuron/recommended",
                None,
            ),
            (
                "eks/optimized-ami/1.32/amazon-linux-2/recommended",
                id(Family::Al2, false),
            ),
            ("eks/optimized-ami/1.33/amazon-linux-2/recommended", None),
            (
                "bottlerocket/aws-k8s-1.34-nvidia-fips/x86_64/latest",
                id(Family::Bottlerocket, false),
            ),
            ("bottlerocket/aws-k8s-v1.34/x86_64/latest", None),
            (
                "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.34",
                id(Family::Windows, false),
            ),
        ] {
            assert_eq!(
                value(&format!("{PUBLIC}{folder}/image_id"), false),
                expected,
                "{folder}"
            );
        }
    }
}
