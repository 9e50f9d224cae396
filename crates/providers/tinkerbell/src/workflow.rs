//! The actions that install a server, as the text of a Tinkerbell Template.

use crate::spec::OnMetal;
use remuda_model::fleet::MachineSpec;
use serde_json::Value;

const ACTIONS: &str = "quay.io/tinkerbell/actions";
const IMAGE_KEY: &str = "IMG_URL";
/// The endings by which image2disk picks a way to unpack.
const PACKED: [&str; 6] = [".gz", ".xz", ".bz2", ".bzip2", ".zs", ".zst"];
/// Where EKS Anywhere serves metadata from v0.25, and where it did before. Its files do not say which.
const METADATA_PORTS: [&str; 2] = [":7172", ":50061"];

/// A spec's Template. `own` is the text of the user's, if it has one. An empty `IMG_URL` there becomes the spec's image.
pub fn template(spec: &MachineSpec, own: Option<&str>) -> String {
    let image = spec.metal().image.as_deref().unwrap_or_default();
    let Some(own) = own else {
        let stated = spec.metal().install.metadata_url.as_deref();
        let [recent, earlier] = METADATA_PORTS;
        let fallback = stated
            .and_then(|url| url.strip_suffix(recent))
            .map(|host| format!("{host}{earlier}"));
        return streaming(
            spec,
            &Vec::from_iter(stated.into_iter().chain(fallback.as_deref())),
        );
    };
    let as_yaml = as_json(own).and_then(to_yaml);
    replace_image(as_yaml.as_deref().unwrap_or(own), "", image)
}

/// The default Template, for Cluster API. A machine template is named by this text, so a change to it has a sync of
/// `render capi` reimage every server.
pub fn for_provider(spec: &MachineSpec) -> String {
    streaming(
        spec,
        spec.metal().install.metadata_url.as_deref().as_slice(),
    )
}

/// Tinkerbell runs Go's `{{ }}` before it reads the YAML, so what is between those must be neither escaped nor folded.
fn to_yaml(mut document: Value) -> Option<String> {
    fn lift(value: &mut Value, lifted: &mut Vec<String>) {
        match value {
            Value::String(text) => {
                *text = map_go_actions(text, |action| {
                    lifted.push(action.to_owned());
                    (lifted.len() - 1).to_string()
                });
            }
            Value::Array(items) => items.iter_mut().for_each(|item| lift(item, lifted)),
            Value::Object(fields) => fields.values_mut().for_each(|field| lift(field, lifted)),
            _ => {}
        }
    }
    let mut lifted = Vec::new();
    lift(&mut document, &mut lifted);
    let restore = |mark: &str| {
        mark.parse()
            .ok()
            .and_then(|at: usize| lifted.get(at).cloned())
            .unwrap_or(mark.into())
    };
    Some(map_go_actions(
        &serde_saphyr::to_string(&document).ok()?,
        restore,
    ))
}

fn map_go_actions(text: &str, mut change: impl FnMut(&str) -> String) -> String {
    let mut parts = text.split("{{");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |done, part| match part.split_once("}}") {
        Some((action, rest)) => done + "{{" + &change(action) + "}}" + rest,
        None => done + "{{" + part,
    })
}

/// A Template with `to` in each `IMG_URL` that is `from`.
pub fn replace_image(template: &str, from: &str, to: &str) -> String {
    let replace = |line: &str| match image_on(line) {
        Some((head, url)) if url == from => format!("{head} {}\n", Value::from(to)),
        _ => format!("{line}\n"),
    };
    template.lines().map(replace).collect()
}

/// The first `IMG_URL` of a Template, which may be empty.
pub fn image_in(template: &str) -> Option<String> {
    fn find(value: &Value) -> Option<&Value> {
        match value {
            Value::Object(fields) => fields
                .get(IMAGE_KEY)
                .or_else(|| fields.values().find_map(find)),
            Value::Array(items) => items.iter().find_map(find),
            _ => None,
        }
    }
    // Go's template syntax need not be YAML.
    match serde_saphyr::from_str::<Value>(template) {
        Ok(document) => {
            find(&document).map(|object| object.as_str().unwrap_or_default().to_owned())
        }
        Err(_) => template
            .lines()
            .find_map(image_on)
            .map(|(_, url)| url.to_owned()),
    }
}

/// A Template that was written as a map, and is kept as JSON.
pub fn as_json(template: &str) -> Option<Value> {
    serde_json::from_str(template).ok().filter(Value::is_object)
}

/// A line up to the colon after `IMG_URL`, and the value.
fn image_on(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
    (key.trim().trim_matches(['"', '\'']) == IMAGE_KEY).then(|| (&line[..=key.len()], value))
}

/// Streams an image to the first disk, and restarts. URLs are checked to hold no quotes, braces or line ends.
fn streaming(spec: &MachineSpec, metadata_urls: &[&str]) -> String {
    let image = spec.metal().image.as_deref().unwrap_or_default();
    let is_compressed = PACKED.iter().any(|end| image.ends_with(end));
    let datasource = (!metadata_urls.is_empty()).then(|| {
        let partition = spec.metal().install.root_partition.unwrap_or(1);
        let urls = metadata_urls.join("', '");
        let source =
            format!("datasource: {{Ec2: {{metadata_urls: ['{urls}'], strict_id: false}}}}");
        write_file(
            "name the metadata service",
            partition,
            "cloud.cfg.d/10_tinkerbell.cfg",
            &source,
        ) + &write_file(
            "choose that data source",
            partition,
            "ds-identify.cfg",
            "datasource: Ec2",
        )
    });
    let datasource = datasource.unwrap_or_default();
    format!(
        r#"version: "0.1"
name: remuda
global_timeout: 3600
tasks:
  - name: install
    worker: "{{{{.device_1}}}}"
    volumes: ["/dev:/dev"]
    actions:
      - name: stream the image
        image: {ACTIONS}/image2disk:latest
        timeout: 1800
        environment:
          IMG_URL: "{image}"
          DEST_DISK: "{{{{ index .Hardware.Disks 0 }}}}"
          COMPRESSED: "{is_compressed}"
{datasource}      - name: restart
        image: ghcr.io/jacobweinstock/waitdaemon:latest
        timeout: 90
        pid: host
        command: [reboot]
        environment:
          IMAGE: alpine
          WAIT_SECONDS: "10"
        volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
"#
    )
}

fn write_file(name: &str, partition: u32, path: &str, contents: &str) -> String {
    format!(
        r#"      - name: {name}
        image: {ACTIONS}/writefile:latest
        timeout: 90
        environment:
          DEST_DISK: "{{{{ formatPartition ( index .Hardware.Disks 0 ) {partition} }}}}"
          FS_TYPE: ext4
          DEST_PATH: /etc/cloud/{path}
          CONTENTS: "{contents}"
          UID: "0"
          GID: "0"
          MODE: "0600"
          DIRMODE: "0700"
"#
    )
}

#[cfg(test)]
mod tests {
    use remuda_model::fleet::ProviderConfig;

    use super::*;
    use crate::spec::{Install, MetalMachine};

    fn spec() -> MachineSpec {
        with_image("http://images/new.gz".to_owned())
    }

    fn with_image(image: String) -> MachineSpec {
        let config = ProviderConfig::new(MetalMachine {
            image: Some(image),
            ..MetalMachine::default()
        });
        MachineSpec {
            backend: crate::BARE_METAL.to_owned(),
            kubernetes_version: None,
            config,
        }
    }

    #[test]
    fn the_default_is_yaml_with_the_image_and_the_metadata_service() {
        let mut spec = spec();
        spec.config.edit::<MetalMachine>().install = Install {
            metadata_url: Some("http://10.0.0.2:7172".into()),
            root_partition: Some(2),
            ..Install::default()
        };
        let written: Value = serde_saphyr::from_str(&template(&spec, None)).unwrap();
        let actions = &written["tasks"][0]["actions"];
        assert_eq!(actions[0]["environment"]["IMG_URL"], "http://images/new.gz");
        assert_eq!(
            actions[1]["environment"]["DEST_DISK"],
            "{{ formatPartition ( index .Hardware.Disks 0 ) 2 }}"
        );
        let config: Value =
            serde_saphyr::from_str(actions[1]["environment"]["CONTENTS"].as_str().unwrap())
                .unwrap();
        let urls = &config["datasource"]["Ec2"]["metadata_urls"];
        assert_eq!(
            *urls,
            serde_json::json!(["http://10.0.0.2:7172", "http://10.0.0.2:50061"])
        );
        assert_eq!(actions[3]["name"], "restart");
    }

    #[test]
    fn every_image_that_can_be_unpacked_is() {
        for end in ["gz", "xz", "bz2", "bzip2", "zs", "zst", "raw", "img"] {
            let spec = with_image(format!("http://images/new.{end}"));
            let is_packed = !["raw", "img"].contains(&end);
            assert!(
                template(&spec, None).contains(&format!("COMPRESSED: \"{is_packed}\"")),
                "{end}"
            );
        }
    }

    #[test]
    fn go_actions_in_a_map_reach_tinkerbell_as_they_were_written() {
        let action = format!(
            r#"{{{{ printf "%s\n" {} }}}}"#,
            ["( index .Hardware.Disks 0 )"; 6].join(" ")
        );
        let own =
            serde_json::json!({"a": action, "b": [format!("{{{{.device_1}}}} \"and\" {action}")]});
        let written = template(&spec(), Some(&own.to_string()));
        let rendered: Value =
            serde_saphyr::from_str(&written.replace(&action, "x").replace("{{.device_1}}", "y"))
                .unwrap();
        assert_eq!(
            rendered,
            serde_json::json!({"a": "x", "b": ["y \"and\" x"]}),
            "{written}"
        );
    }

    #[test]
    fn only_an_empty_url_is_filled_in() {
        for (own, url) in [
            (
                r#"{"tasks":[{"actions":[{"environment":{"IMG_URL":""}}]}]}"#,
                "http://images/new.gz",
            ),
            (
                "a: {{ .Go }} {{ end }}\nb:\n  IMG_URL: '' # later",
                "http://images/new.gz",
            ),
            (
                "a: {{ .Go }} {{ end }}\nb:\n  IMG_URL: http://images/own.gz",
                "http://images/own.gz",
            ),
        ] {
            assert_eq!(
                image_in(&template(&spec(), Some(own))).as_deref(),
                Some(url),
                "{own}"
            );
        }
    }
}
