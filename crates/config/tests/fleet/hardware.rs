//! hardware.csv.

use remuda_document::problem::Severity;
use remuda_tinkerbell::HardwareFile;
use serde_json::{Value, json};

const FILE: &str = "\
hostname,mac,ip_address,netmask,gateway,nameservers,labels,disk,bmc_ip,bmc_username,bmc_password,vlan_id
a,3c:ec:ef:0c:4f:54,10.0.0.5,255.255.255.0,10.0.0.1,1.1.1.1|8.8.8.8,type=worker|rack=r1,/dev/sda,10.1.0.5,root,hunter2,12
b,3c:ec:ef:0c:4f:55,10.0.0.6,255.255.255.0,10.0.0.1,1.1.1.1,type=worker,/dev/nvme0n1,,,,
";

#[track_caller]
fn objects(text: &str) -> Vec<Value> {
    let file = HardwareFile::read(text.as_bytes());
    assert!(
        file.problems.is_empty() && HardwareFile::is_one("-", text.as_bytes()),
        "{text}\n{}",
        file.render("-")
    );
    file.objects("tink")
}

#[test]
fn a_row_is_hardware_and_with_a_bmc_also_a_machine_and_a_secret() {
    let [secret, machine, a, b] = &objects(FILE)[..] else {
        panic!()
    };
    assert_eq!(
        secret["stringData"],
        json!({"username": "root", "password": "hunter2"})
    );
    assert_eq!(
        machine["spec"]["connection"]["authSecretRef"],
        json!({"name": "bmc-a-auth", "namespace": "tink"})
    );
    assert_eq!(
        (&a["spec"]["bmcRef"]["name"], b["spec"].get("bmcRef")),
        (&machine["metadata"]["name"], None)
    );
    assert_eq!(
        a["metadata"]["labels"],
        json!({"type": "worker", "rack": "r1"})
    );
    let dhcp = &a["spec"]["interfaces"][0]["dhcp"];
    assert_eq!(
        [&dhcp["mac"], &dhcp["ip"]["address"], &dhcp["vlan_id"]],
        ["3c:ec:ef:0c:4f:54", "10.0.0.5", "12"]
    );
}

#[test]
fn what_spreadsheets_do_changes_nothing() {
    let (header, rows) = FILE.split_once('\n').unwrap();
    let spelt = [
        "3C-EC-EF-0C-4F-54",
        "3cec.ef0c.4f54",
        "3CECEF0C4F54",
        "3c:ec:ef:c:4f:54",
    ];
    let saved = [
        FILE.replace(',', ";"),
        FILE.replace(',', "\t"),
        FILE.replace(',', " , "),
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")),
        format!("Rack 1, as of May\n\n{FILE}"),
        format!("sep=;\n{}", FILE.replace(',', ";")),
        FILE.replace('\n', "\n,,,,\n\n"),
        FILE.replace('\n', ",,\n"),
        format!("{}\n{rows}", header.to_uppercase().replace('_', " ")),
        FILE.lines()
            .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")))
            .collect(),
    ];
    for text in saved
        .into_iter()
        .chain(spelt.map(|text| FILE.replace("3c:ec:ef:0c:4f:54", text)))
    {
        assert_eq!(objects(&text), objects(FILE), "{text}");
    }
}

#[test]
fn each_error_has_its_row_and_column_and_no_cell() {
    for (from, to, (row, column), words) in [
        ("b,", "B_1,", (3, 1), "host name"),
        ("b,", "a,", (3, 1), "duplicate of row 4"),
        (
            "3c:ec:ef:0c:4f:55",
            "3C-EC-EF-0C-4F-54",
            (3, 2),
            "duplicate of row 4",
        ),
        ("3c:ec:ef:0c:4f:55", "3.0E+11", (3, 2), "MAC address"),
        ("3c:ec:ef:0c:4f:55", "éééééé", (3, 2), "MAC address"),
        ("10.0.0.6", "hunter2", (3, 3), "IP address"),
        (
            "10.0.0.6,255.255.255.0",
            "10.0.0.6,255.0.255.0",
            (3, 4),
            "netmask",
        ),
        ("|8.8.8.8", "|", (2, 6), "empty"),
        ("rack=r1", "rack", (2, 7), "label 2 has no `=`"),
        (
            "/dev/sda",
            "/dev/disk/by-id/x",
            (2, 8),
            "directly under /dev",
        ),
        ("root", "", (2, 10), "it is empty"),
        (",12\n", ",4095\n", (2, 12), "VLAN"),
        ("hunter2", "hunter2,5", (2, 13), "more cells"),
        ("vlan_id", "MAC", (1, 12), "duplicate column"),
        ("gateway", "", (1, 13), "(`gateway`): the header lacks"),
    ] {
        // The rows are the file's own, whatever is above the header.
        let file =
            HardwareFile::read(format!("Rack 1\r\n\r\n{}", FILE.replace(from, to)).as_bytes());
        let shown = Vec::from_iter(file.render("hardware.csv").split_whitespace()).join(" ");
        let [problem] = &file.problems[..] else {
            panic!("{to}: {shown}")
        };
        assert_eq!(
            (problem.severity, problem.line, problem.column),
            (Severity::Error, row + 2, column),
            "{shown}"
        );
        assert!(
            shown.contains(&format!("row {}, column {column}", row + 2)) && shown.contains(words),
            "{shown}"
        );
        assert!(!shown.contains("hunter2") && file.count().is_none());
    }
}

#[test]
fn a_file_with_no_header_or_no_rows_says_so() {
    let (header, rows) = FILE.split_once('\n').unwrap();
    for (text, words) in [
        ("", "no header"),
        (rows, "no header"),
        (header, "no server follows"),
    ] {
        assert!(
            HardwareFile::read(text.as_bytes())
                .render("-")
                .contains(words),
            "{text}"
        );
    }
}
