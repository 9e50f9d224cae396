//! A row as Tinkerbell's objects, named as EKS Anywhere names them.

use serde_json::{Value, json};

use super::CsvServer;

/// A lease that never has to be renewed.
const LEASE_SECONDS: u32 = u32::MAX - 1;

impl CsvServer {
    /// Each after those that it refers to.
    pub(super) fn objects(&self, namespace: &str) -> Vec<Value> {
        let object = |api_version: &str, kind: &str, name: &str, key: &str, content: Value| {
            let metadata = json!({"name": name, "namespace": namespace});
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, key: content})
        };
        let mut hardware = object(
            "tinkerbell.org/v1alpha1",
            "Hardware",
            &self.hostname,
            "spec",
            self.spec(),
        );
        hardware["metadata"]["labels"] = json!(self.labels);
        let Some(bmc) = &self.bmc else {
            return vec![hardware];
        };

        let name = format!("bmc-{}", self.hostname);
        let secret_name = format!("bmc-{}-auth", self.hostname);
        let credentials = json!({"username": bmc.username, "password": bmc.password});
        let mut secret = object("v1", "Secret", &secret_name, "stringData", credentials);
        secret["type"] = "kubernetes.io/basic-auth".into();
        let reference = json!({"name": secret_name, "namespace": namespace});
        let spec = json!({"connection": {"host": bmc.address, "port": 623, "authSecretRef": reference, "insecureTLS": true}});
        hardware["spec"]["bmcRef"] =
            json!({"apiGroup": "bmc.tinkerbell.org", "kind": "Machine", "name": name});
        vec![
            secret,
            object(
                "bmc.tinkerbell.org/v1alpha1",
                "Machine",
                &name,
                "spec",
                spec,
            ),
            hardware,
        ]
    }

    fn spec(&self) -> Value {
        let family = if self.address.is_ipv4() { 4 } else { 6 };
        let ip = json!({"address": self.address, "netmask": self.netmask, "gateway": self.gateway, "family": family});
        let mut dhcp = json!({
            "arch": "x86_64", "uefi": true, "mac": self.mac, "hostname": self.hostname, "ip": ip,
            "name_servers": self.nameservers, "lease_time": LEASE_SECONDS,
        });
        self.vlan
            .iter()
            .for_each(|id| dhcp["vlan_id"] = id.to_string().into());
        let mut instance =
            json!({"id": self.mac, "hostname": self.hostname, "ips": [ip], "operating_system": {}});
        instance["ips"][0]["public"] = true.into();
        json!({
            "disks": Value::from_iter(self.disk.iter().map(|disk| json!({"device": disk}))),
            "metadata": {"instance": instance, "facility": {"facility_code": "onprem"}},
            "interfaces": [{"dhcp": dhcp, "netboot": {"allowPXE": true, "allowWorkflow": true}}],
        })
    }
}
