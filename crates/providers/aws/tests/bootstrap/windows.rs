use std::fs;

use remuda_aws::spec::OnAws;
use serde_json::{Value, json};

use crate::*;

const BOOTSTRAP: &str = "param($EKSClusterName, $APIServerEndpoint, $Base64ClusterCA, $ServiceCIDR, $DNSClusterIP, \
                         $KubeletExtraArgs)\nConvertTo-Json -Compress -EscapeHandling EscapeNonAscii $PSBoundParameters";

/// What PowerShell prints for the scripts in these user data, with a stand-in for the image's own.
fn powershell(user_data: &[String]) -> String {
    let home = tempfile::tempdir().unwrap();
    let programs = home.path().join("Program Files");
    fs::create_dir_all(programs.join("Amazon/EKS")).unwrap();
    fs::write(
        programs.join("Amazon/EKS/Start-EKSBootstrap.ps1"),
        BOOTSTRAP,
    )
    .unwrap();
    let inner = user_data.iter().map(|user_data| {
        user_data
            .strip_prefix("<powershell>")
            .unwrap()
            .strip_suffix("</powershell>\n")
            .unwrap()
    });
    fs::write(home.path().join("user-data.ps1"), String::from_iter(inner)).unwrap();
    run(Command::new(shells().join("pwsh"))
        .args(["-NoProfile", "-NonInteractive", "-File", "user-data.ps1"])
        .current_dir(&home)
        .envs([("ProgramFiles", programs.as_path()), ("HOME", home.path())])
        .envs([
            ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
            ("POWERSHELL_UPDATECHECK", "Off"),
        ])
        // .NET would otherwise reserve more address space than a limited test may have.
        .envs([
            ("DOTNET_GCHeapHardLimit", "10000000"),
            ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
        ]))
}

#[test]
fn powershell_reads_the_arguments_back() {
    let mut spec = spec(Os::Windows).with_aws(|aws| aws.max_pods = Some(110));
    spec.aws_mut().kubelet.flags = vec![r"--log-dir=C:\logs;a<b".into()];
    let output = powershell(&AWKWARD.map(|name| whole(name, &spec)));
    let calls: Vec<Value> = output
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let expected = AWKWARD.map(|name| {
        json!({
            "EKSClusterName": name,
            "APIServerEndpoint": "https://api.test",
            "Base64ClusterCA": "Q0E+/w==",
            "ServiceCIDR": "172.20.0.0/16",
            "DNSClusterIP": "172.20.0.10",
            "KubeletExtraArgs": format!(r"{LABELS} {TAINTS} --log-dir=C:\logs;a<b --max-pods=110"),
        })
    });
    assert_eq!(calls, expected);
}

#[test]
fn only_the_whole_form_calls_the_script_between_the_users_commands() {
    let mut spec = spec(Os::Windows);
    spec.aws_mut().bootstrap.before = secret("Write-Output 'first' # a comment");
    let additions = merged(&spec);
    spec.aws_mut().bootstrap.after = secret("Write-Output 'last'");
    let output = powershell(&[additions, whole("shop", &spec)]);
    assert!(
        matches!(Vec::from_iter(output.lines())[..], ["first", "first", call, "last"] if call.contains("shop")),
        "{output}"
    );
}
