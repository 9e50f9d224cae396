//! What users of kubectl and Terraform expect of a command.

use std::fs;

use crate::desk::Desk;

const PLAN: &str = "remuda plan -f fleet.yaml --snapshot cluster.json";
const SECOND_POOL: &str =
    "    - {name: batch, backend: asg, size: 2, instanceTypes: [c6i.large], nodeRole: nodes}\n";

#[test]
fn the_demo_needs_no_file_and_leaves_none() {
    let desk = Desk::empty();
    let shown = desk.run("demo").exits(0).out;
    assert!(
        shown.contains("Blocked: ") && shown.contains("Done: 6 nodes launched, 6 removed"),
        "{shown}"
    );
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 0);
    desk.run("demo --out shop").exits(0);
    desk.run("plan -f shop/fleet.yaml --snapshot shop/after.json --exit-code")
        .exits(0);
    desk.run("demo --out shop")
        .exits(2)
        .complains("name a new one");
}

#[test]
fn init_writes_a_valid_fleet_and_overwrites_nothing() {
    let desk = Desk::new();
    let before = desk.read("fleet.yaml");
    desk.run("init").exits(2).complains("fleet.yaml exists");
    assert_eq!(desk.read("fleet.yaml"), before);
    desk.run("init -f new.yaml").exits(0);
    assert_eq!(
        desk.run("validate -f new.yaml -o json").exits(0).json()["problems"],
        serde_json::json!([])
    );
    desk.run("plan -f new.yaml --snapshot cluster.json")
        .exits(0);
    // Each setting that is commented out is valid too.
    desk.shell(r"sed -E 's/^( +)# ([a-zA-Z]+: )/\1\2/' new.yaml | remuda validate -f -")
        .exits(0);
}

#[test]
fn only_the_named_pool_changes() {
    let desk = Desk::new();
    desk.write("fleet.yaml", &(desk.read("fleet.yaml") + SECOND_POOL));
    let old = desk.node_names();
    desk.apply("--pool bacth")
        .exits(2)
        .complains("did you mean `batch`");
    desk.apply("--pool batch").exits(0);
    let now = desk.node_names();
    assert!(
        now.len() == old.len() + 2 && old.iter().all(|name| now.contains(name)),
        "{now:?}"
    );
    let plan = desk.plan();
    assert_eq!(
        [&plan["pools"][0]["action"], &plan["pools"][1]["action"]],
        ["replace", "none"]
    );
}

#[test]
fn all_text_fits_80_columns() {
    let desk = Desk::new();
    desk.write(
        "bad.yaml",
        &desk
            .read("fleet.yaml")
            .replace("m7i.xlarge", "m7i.xlarg")
            .replace("gp3", "gp9"),
    );
    let help = desk.run("--help").exits(0).out;
    let listed = help
        .split_once("Commands:\n")
        .unwrap()
        .1
        .lines()
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|text| !text.starts_with("   "))
        .map(|text| text.split_whitespace().next().unwrap());
    let mut commands = Vec::from_iter(names.map(|name| format!("help {name}")));
    assert!(commands.len() > 15, "{help}");
    let others = [
        "--help",
        "demo",
        "check --snapshot blocked.json",
        "plan -f fleet.yaml --snapshot blocked.json",
        "drain -l topology.kubernetes.io/zone=eu-west-1a --yes --snapshot cluster.json",
        "import --snapshot cluster.json",
        "validate -f bad.yaml",
    ];
    commands.extend(others.map(str::to_owned));
    for command in commands {
        let output = desk.run(&command);
        // One word is never split, and in a log the error is one line.
        let lines = output.out.lines().chain(
            output
                .err
                .lines()
                .filter(|line| !line.starts_with("error: the rehearsal")),
        );
        let wide = Vec::from_iter(
            lines.filter(|line| line.chars().count() > 80 && line.trim().contains(' ')),
        );
        assert!(
            wide.is_empty() && !(output.out.is_empty() && output.err.is_empty()),
            "{command}: {wide:#?}"
        );
    }
}

#[test]
fn colour_is_for_a_terminal_that_has_not_refused_it() {
    let desk = Desk::new();
    let on_terminal = |settings: &str| {
        let script = "import pty, sys; pty.spawn(sys.argv[1:])";
        let shown = desk
            .shell(&format!("{settings} python3 -c '{script}' {PLAN}"))
            .exits(0)
            .out;
        assert!(shown.contains("Completes"), "{shown}");
        ["\x1b[1m", "\x1b[32m", "\x1b[0m"]
            .iter()
            .any(|code| shown.contains(code))
    };
    assert_eq!(
        ["TERM=xterm", "TERM=xterm NO_COLOR=1", "TERM=dumb"].map(on_terminal),
        [true, false, false]
    );
    assert!(
        !desk
            .shell(&format!("TERM=xterm {PLAN}"))
            .out
            .contains('\x1b')
    );
}

#[test]
fn a_closed_pipe_ends_the_output_quietly_and_not_the_work() {
    let desk = Desk::new();
    let apply =
        "remuda apply -f fleet.yaml --snapshot cluster.json --save cluster.json --yes -o json";
    for command in [
        PLAN,
        "remuda --help",
        "remuda completions bash",
        "remuda snapshot --snapshot cluster.json",
        apply,
    ] {
        // The reader is gone before the first write.
        let output = desk
            .shell(&format!("exec 3> >(true); wait $!; {command} >&3"))
            .exits(0);
        assert!(
            !["error", "panic", "pipe"]
                .iter()
                .any(|text| output.err.contains(text)),
            "{command}: {}",
            output.err
        );
    }
    desk.shell(&format!("{PLAN} --exit-code")).exits(0);
}

#[test]
fn verbose_adds_only_to_standard_error() {
    let desk = Desk::new();
    let plain = desk.shell(PLAN);
    let verbose = desk
        .shell(&format!("{PLAN} -v"))
        .complains("Reading the cluster");
    assert_eq!((plain.err.as_str(), plain.out), ("", verbose.out));
}

#[test]
fn bash_completes_commands_and_flags() {
    let desk = Desk::empty();
    let completed = |words: &str, last: &str| {
        let line =
            format!("COMP_WORDS=(remuda {words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let script = format!(
            "source <(remuda completions bash); {line}; _remuda remuda {last} ''; echo ${{COMPREPLY[*]}}"
        );
        desk.shell(&script).exits(0).out
    };
    assert_eq!(
        [completed("", "rollb"), completed("apply", "--upd")],
        ["rollback\n", "--update-images\n"]
    );
    for shell in ["zsh", "fish", "powershell"] {
        assert!(
            desk.run(&format!("completions {shell}"))
                .exits(0)
                .out
                .contains("update-images"),
            "{shell}"
        );
    }
}

#[test]
fn each_command_has_a_man_page_with_examples() {
    let desk = Desk::empty();
    desk.run("man --out man1").exits(0);
    for page in ["remuda", "remuda-apply", "remuda-render-iam"] {
        let text = desk.read(&format!("man1/{page}.1"));
        assert!(
            [".TH ", ".SH OPTIONS", ".SH EXAMPLES"]
                .iter()
                .all(|name| text.contains(name)),
            "{page}"
        );
    }
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name() {
    let desk = Desk::new();
    assert!(
        desk.shell("kubectl-remuda plan --help")
            .exits(0)
            .out
            .contains("Usage: kubectl remuda plan")
    );
    desk.shell("kubectl-remuda check --snapshot blocked.json")
        .exits(3);
    assert_eq!(
        desk.run("--version").exits(0).out,
        concat!("remuda ", env!("CARGO_PKG_VERSION"), "\n")
    );
}
