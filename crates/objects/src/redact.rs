//! Makes the messages of controllers, kubelets and webhooks fit to show: they may quote a pod's settings.

const HIDDEN: &str = "[hidden]";
/// In characters.
const LONGEST: usize = 400;
/// The API server prints the offending value after each of these.
const BEFORE_A_VALUE: [&str; 3] = [
    "Invalid value: ",
    "Unsupported value: ",
    "Duplicate value: ",
];
const SECRET_NAMES: [&str; 6] = ["pass", "secret", "token", "credential", "signature", "key"];

/// The first line, short, without rejected values, the credentials in URLs, or what is assigned to a secret's name.
pub fn message(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let value = BEFORE_A_VALUE
        .iter()
        .filter_map(|start| Some(line.find(start)? + start.len()))
        .min();
    let line = value.map_or_else(|| line.to_owned(), |at| format!("{}{HIDDEN}", &line[..at]));
    let words: Vec<_> = line.split(' ').map(word).collect();
    words.join(" ").chars().take(LONGEST).collect()
}

fn word(text: &str) -> String {
    if let Some((scheme, rest)) = text.split_once("://") {
        let address = rest.split('?').next().unwrap_or_default();
        return format!(
            "{scheme}://{}",
            address.rsplit('@').next().unwrap_or_default()
        );
    }
    let is_secret = |before: &str| {
        let name = before
            .rsplit([',', '='])
            .next()
            .unwrap_or_default()
            .trim_start_matches(['"', '\'', '(', '[']);
        let is_variable = name.len() > 1
            && name
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        is_variable
            || SECRET_NAMES
                .iter()
                .any(|word| name.to_ascii_lowercase().contains(word))
    };
    match text
        .match_indices('=')
        .map(|(at, _)| &text[..at])
        .find(|before| is_secret(before))
    {
        Some(before) => format!("{before}={HIDDEN}"),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_stay_and_secrets_go() {
        let quota = "pods \"web-1\" is forbidden: exceeded quota: team, requested: limits.cpu=1,pods=1, used: pods=4";
        assert_eq!(message(quota), quota);
        for text in [
            "spec.containers[0].env[0].value: Invalid value: \"a hunter2\": too odd",
            "denied: DB_URL=hunter2 is not allowed",
            "mount -o user=me,password=hunter2 failed",
            "Get \"https://me:hunter2@example.com/a?sig=hunter2\": EOF",
            "mount failed\nOutput: hunter2",
        ] {
            let shown = message(text);
            assert!(
                !shown.contains("hunter2") && shown.starts_with(&text[..3]),
                "{shown}"
            );
            assert_eq!(message(&shown), shown);
        }
    }
}
