//! Finds the cluster as kubectl does, except that there is no default address.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};
use remuda_objects::text;

use crate::OpenError;
use crate::client::with_present_token;

const IN_CLUSTER: &str = "in-cluster";
/// How many contexts an error suggests.
const SUGGESTED: usize = 6;

/// What the process's environment says about where the cluster is.
#[derive(Debug, Default)]
pub(crate) struct Environment {
    list: Option<OsString>,
    home: Option<PathBuf>,
    in_pod: bool,
}

impl Environment {
    pub(crate) fn of_process() -> Environment {
        let in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
        Environment {
            list: env::var_os("KUBECONFIG"),
            home: env::home_dir(),
            in_pod,
        }
    }
}

/// The chosen context's name and settings.
pub(crate) fn load(
    flag: Option<&Path>,
    context: Option<&str>,
    environment: &Environment,
) -> Result<(String, Config), OpenError> {
    let context = context.filter(|name| !name.is_empty());
    let files = files(flag, environment)?;
    if !files.is_empty() {
        return choose(&files, context);
    }
    if !environment.in_pod || context.is_some() {
        let text = "no kubeconfig found at ~/.kube/config; pass --kubeconfig or set KUBECONFIG";
        return Err(OpenError::Config(text.to_owned()));
    }
    let config = Config::incluster().map_err(|error| {
        OpenError::config(format!(
            "cannot use the pod's service account ({error}); mount it, or pass --kubeconfig"
        ))
    })?;
    Ok((IN_CLUSTER.to_owned(), config))
}

/// The files to merge. None at all only if the user named none.
fn files(flag: Option<&Path>, environment: &Environment) -> Result<Vec<PathBuf>, OpenError> {
    if let Some(path) = flag.filter(|path| !path.as_os_str().is_empty()) {
        return Ok(vec![path.to_owned()]);
    }
    let is_there = |path: &PathBuf| path.try_exists().unwrap_or(true);
    let listed: Vec<_> = environment
        .list
        .iter()
        .flat_map(env::split_paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    if listed.is_empty() {
        return Ok(environment
            .home
            .iter()
            .map(|home| home.join(".kube").join("config"))
            .filter(is_there)
            .collect());
    }
    let present: Vec<_> = listed
        .iter()
        .filter(|path| is_there(path))
        .cloned()
        .collect();
    if present.is_empty() {
        let names = names(&listed);
        return Err(OpenError::config(format!(
            "no kubeconfig found at {names}; correct KUBECONFIG or pass --kubeconfig"
        )));
    }
    Ok(present)
}

fn choose(files: &[PathBuf], context: Option<&str>) -> Result<(String, Config), OpenError> {
    let mut merged = Kubeconfig::default();
    for path in files {
        merged = merged
            .merge(read(path)?)
            .map_err(|_| not_a_kubeconfig(path, ""))?;
    }
    let known: Vec<_> = merged
        .contexts
        .iter()
        .map(|each| each.name.as_str())
        .collect();
    let fix = match known.len() {
        0 => "pass a --kubeconfig that defines one".to_owned(),
        1..=SUGGESTED => format!("pass --context with one of: {}", known.join(", ")),
        _ => "pass --context with one that `kubectl config get-contexts` lists".to_owned(),
    };
    let names = names(files);
    let name = match context.or(merged.current_context.as_deref()) {
        Some(name) if known.contains(&name) => name.to_owned(),
        Some(name) => {
            return Err(OpenError::config(format!(
                "kubeconfig {names} has no context {name:?}; {fix}"
            )));
        }
        None => {
            return Err(OpenError::config(format!(
                "kubeconfig {names} has no current context; {fix}"
            )));
        }
    };
    merged.current_context = Some(name.clone());
    let mut config =
        Config::try_from(merged).map_err(|error| OpenError::of_context(&name, &error))?;
    if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
        return Err(OpenError::unusable(
            &name,
            "its server does not begin with https://",
        ));
    }
    config.auth_info = with_present_token(config.auth_info).ok_or_else(|| {
        OpenError::unusable(
            &name,
            "its token holds a line break or another control character",
        )
    })?;
    Ok((name, config))
}

fn read(path: &Path) -> Result<Kubeconfig, OpenError> {
    // kube panics on UTF-16 that ends in half a character. A pipe can be read only once.
    if path.is_file()
        && let Err(error) = text::decode(&fs::read(path).unwrap_or_default())
    {
        return Err(not_a_kubeconfig(
            path,
            &format!(" (line {} is not {} text)", error.line, error.encoding),
        ));
    }
    let mut config = Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => OpenError::config(format!(
            "cannot read kubeconfig {}: {}; check the path and its permissions",
            path.display(),
            one_cause(&error)
        )),
        // The parser's own message quotes the file, tokens and all.
        KubeconfigError::Parse(error) => not_a_kubeconfig(
            path,
            &error
                .location()
                .map(|at| format!(" (line {})", at.line()))
                .unwrap_or_default(),
        ),
        _ => not_a_kubeconfig(path, ""),
    })?;
    config.current_context.take_if(|name| name.is_empty());
    Ok(config)
}

fn one_cause(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => "no such file".to_owned(),
        kind => kind.to_string(),
    }
}

fn not_a_kubeconfig(path: &Path, place: &str) -> OpenError {
    OpenError::config(format!(
        "{} is not a valid kubeconfig{place}; correct it or pass another",
        path.display()
    ))
}

fn names(files: &[PathBuf]) -> String {
    files
        .iter()
        .map(|path| path.display().to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubeconfig(name: &str, current: &str) -> String {
        format!(
            "current-context: \"{current}\"\ncontexts:\n- {{name: {name}, context: {{cluster: {name}}}}}\n\
             clusters:\n- {{name: {name}, cluster: {{server: \"https://{name}.invalid\"}}}}\n"
        )
    }

    fn chosen(flag: Option<&Path>, context: Option<&str>, environment: &Environment) -> String {
        let (name, config) = load(flag, context, environment).unwrap();
        assert_eq!(
            config.cluster_url.host().unwrap(),
            format!("{name}.invalid")
        );
        name
    }

    #[test]
    fn the_flag_beats_the_list_and_the_list_beats_home() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        fs::create_dir(path(".kube")).unwrap();
        fs::write(path(".kube/config"), kubeconfig("home", "home")).unwrap();
        for (name, current) in [("flag", "flag"), ("a", ""), ("b", "b"), ("c", "c")] {
            fs::write(path(name), kubeconfig(name, current)).unwrap();
        }
        let mut environment = Environment {
            list: Some("".into()),
            home: Some(dir.path().to_owned()),
            in_pod: true,
        };
        assert_eq!(chosen(None, None, &environment), "home");
        environment.list = env::join_paths(["absent", "a", "b", "c"].map(path)).ok();
        assert_eq!(chosen(None, None, &environment), "b");
        assert_eq!(chosen(None, Some("c"), &environment), "c");
        assert_eq!(chosen(Some(&path("flag")), None, &environment), "flag");

        environment.list = Some(path("absent").into());
        assert!(
            load(None, None, &environment)
                .unwrap_err()
                .to_string()
                .contains("correct KUBECONFIG")
        );
    }

    #[test]
    fn there_is_no_default_address() {
        let error = load(None, None, &Environment::default()).unwrap_err();
        assert!(
            error.is_usage() && error.to_string().starts_with("no kubeconfig found"),
            "{error}"
        );
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = format!("\u{feff}{}", kubeconfig("a", "a").replace('\n', "\r\n"));
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            fs::write(&file, bytes).unwrap();
            assert_eq!(
                chosen(Some(file.path()), None, &Environment::default()),
                "a"
            );
        }
        fs::write(&file, &wide[..wide.len() - 1]).unwrap();
        assert!(
            load(Some(file.path()), None, &Environment::default())
                .unwrap_err()
                .is_usage()
        );
    }
}
