//! What the name of a public image says about it.

use remuda_aws::catalog::{AmiType, ami_type};
use remuda_aws::spec::Os;

/// The `amiType` and the Kubernetes version of an image that EKS publishes under this name.
pub(crate) fn published_as(name: &str) -> Option<(&'static AmiType, &str)> {
    let upper = |words: &[&str]| {
        words
            .iter()
            .map(|word| format!("_{}", word.to_uppercase()))
            .collect::<String>()
    };
    let arch = |arch| if arch == "x86_64" { "x86_64" } else { "ARM_64" };
    let words: Vec<&str> = name.split('-').collect();
    let (kind, version) = match words[..] {
        ["amazon", "eks", "node", "al2023", on, variant, version, _] => {
            (format!("AL2023_{}{}", arch(on), upper(&[variant])), version)
        }
        ["amazon", "eks", "node", version, _] => ("AL2_x86_64".to_owned(), version),
        ["amazon", "eks", "gpu", "node", version, _] => ("AL2_x86_64_GPU".to_owned(), version),
        ["amazon", "eks", "arm64", "node", version, _] => ("AL2_ARM_64".to_owned(), version),
        [
            "bottlerocket",
            "aws",
            "k8s",
            version,
            ref variant @ ..,
            on,
            _,
            _,
        ] => (
            format!("BOTTLEROCKET_{}{}", arch(on), upper(variant)),
            version,
        ),
        [
            "Windows_Server",
            year,
            "English",
            edition,
            "EKS_Optimized",
            version,
            _,
        ] => (
            format!("WINDOWS{}_{year}_x86_64", upper(&[edition])),
            version,
        ),
        _ => return None,
    };
    let is_version = version
        .strip_prefix("1.")
        .is_some_and(|minor| minor.parse::<u32>().is_ok());
    Some((ami_type(&kind)?, version)).filter(|_| is_version)
}

/// The OS that any other name gives away.
pub(crate) fn os_in(name: &str) -> Option<Os> {
    let words = [
        ("bottlerocket", Os::Bottlerocket),
        ("al2023", Os::Al2023),
        ("al2", Os::Al2),
    ];
    words
        .into_iter()
        .find(|(word, _)| name.split('-').any(|part| part == *word))
        .map(|(_, os)| os)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_eks_own_names_are_recognised() {
        for (name, kind) in [
            (
                "amazon-eks-node-al2023-arm64-nvidia-1.32-v20251101",
                Some("AL2023_ARM_64_NVIDIA"),
            ),
            ("amazon-eks-node-1.32-v20251101", Some("AL2_x86_64")),
            ("amazon-eks-gpu-node-1.32-v20251101", Some("AL2_x86_64_GPU")),
            (
                "bottlerocket-aws-k8s-1.32-x86_64-v1.50.0-0123abcd",
                Some("BOTTLEROCKET_x86_64"),
            ),
            (
                "bottlerocket-aws-k8s-1.32-nvidia-fips-aarch64-v1.50.0-0123abcd",
                Some("BOTTLEROCKET_ARM_64_NVIDIA_FIPS"),
            ),
            (
                "Windows_Server-2022-English-Core-EKS_Optimized-1.32-2025.11.11",
                Some("WINDOWS_CORE_2022_x86_64"),
            ),
            ("amazon-eks-node-hardened-v3", None),
            ("ubuntu-eks/k8s_1.32/images/hvm-ssd", None),
        ] {
            assert_eq!(
                published_as(name).map(|(ami, version)| (ami.name, version)),
                kind.map(|kind| (kind, "1.32")),
                "{name}"
            );
        }
    }
}
