//! The examples in each command's help.

/// What it is for, and the command. A comment has at most 76 characters, and a command 70, to leave room for `kubectl`.
pub(super) type Example = (&'static str, &'static str);

/// The examples of a command such as `render iam`.
pub(super) fn of(command: &str) -> &'static [Example] {
    match command {
        "" => &[
            ("See it work, with no cluster", "remuda demo"),
            (
                "Find what would block a drain of your cluster",
                "remuda check",
            ),
            (
                "Describe the groups that you have",
                "remuda import > fleet.yaml",
            ),
            (
                "Edit the file, then rehearse the change",
                "remuda plan -f fleet.yaml",
            ),
            ("Carry it out", "remuda apply -f fleet.yaml"),
        ],
        "demo" => &[
            ("Watch it", "remuda demo"),
            ("Keep its Fleet and its cluster", "remuda demo --out shop"),
        ],
        "check" => &[
            ("Judge every node alone", "remuda check"),
            (
                "Will the platform's own upgrade go through?",
                "remuda check --upgrade",
            ),
            (
                "Judge a chart before it is applied",
                "helm template shop ./chart | remuda check -f - -n shop",
            ),
            ("Judge two nodes as one drain", "remuda check node-a node-b"),
            (
                "Could a zone be emptied?",
                "remuda check -l topology.kubernetes.io/zone=eu-west-1a",
            ),
            (
                "Make a report from a dump",
                "remuda check --snapshot cluster.json -o html > report.html",
            ),
        ],
        "drain" => &[
            ("Empty two nodes", "remuda drain node-a node-b"),
            ("Only rehearse", "remuda drain -l team=web --dry-run"),
            (
                "In a script",
                "remuda drain -l team=web --timeout 30m --yes -o json",
            ),
        ],
        "roll" => &[
            ("Replace every outdated node", "remuda roll"),
            ("Only rehearse", "remuda roll -l team=web --dry-run"),
            ("Patch and reboot", "remuda roll --exec ./patch.sh --reboot"),
            (
                "Stop for alerts",
                "remuda roll --gate-query ALERTS --prometheus env:PROMETHEUS",
            ),
        ],
        "history" => &[
            ("Show the last runs", "remuda history"),
            ("In a script", "remuda history -o json"),
        ],
        "release" => &[("Hand a pool back", "remuda release general")],
        "uncordon" => &[
            ("Clean up after a killed run", "remuda uncordon"),
            ("Return a drained node to service", "remuda uncordon node-a"),
        ],
        "init" => &[
            ("Write fleet.yaml", "remuda init"),
            ("Print it instead", "remuda init -f -"),
        ],
        "import" => &[
            ("The cluster's groups", "remuda import > fleet.yaml"),
            (
                "An eksctl file",
                "remuda import -f cluster.yaml > fleet.yaml",
            ),
        ],
        "validate" => &[
            ("Check a Fleet", "remuda validate -f fleet.yaml"),
            (
                "Check a list of servers, for a program to read",
                "remuda validate -f hardware.csv -o json",
            ),
        ],
        "plan" => &[
            ("Rehearse a change", "remuda plan -f fleet.yaml"),
            (
                "The same for one pool",
                "remuda plan -f fleet.yaml --pool general",
            ),
            (
                "With no network and no credentials",
                "remuda plan -f fleet.yaml --snapshot cluster.json",
            ),
            (
                "For a pull request",
                "remuda plan -f fleet.yaml -o markdown --exit-code",
            ),
        ],
        "apply" => &[
            ("Plan, ask and roll", "remuda apply -f fleet.yaml"),
            (
                "Move one pool to the newest image",
                "remuda apply -f fleet.yaml --pool batch --update-images",
            ),
            (
                "Only the plan that was reviewed",
                "remuda apply -f fleet.yaml --expect 283b38cd3e92e99f --yes",
            ),
            (
                "On a simulated copy",
                "remuda apply -f fleet.yaml --snapshot cluster.json --save after.json",
            ),
        ],
        "status" => &[
            ("The cluster's only Fleet", "remuda status"),
            (
                "One pool of one Fleet",
                "remuda status --fleet shop --pool general -o json",
            ),
        ],
        "pause" => &[
            ("Pause the cluster's only Fleet", "remuda pause"),
            ("Or one of several", "remuda pause --fleet shop"),
        ],
        "resume" => &[
            ("Resume the cluster's only Fleet", "remuda resume"),
            ("Or a file's", "remuda resume -f fleet.yaml"),
        ],
        "rollback" => &[
            ("The pools that the latest apply changed", "remuda rollback"),
            ("One pool", "remuda rollback --pool general"),
        ],
        "snapshot" => &[
            ("Save the current cluster", "remuda snapshot > cluster.json"),
            (
                "Clean kubectl's dump, to share it",
                "remuda snapshot --snapshot dump.json --save cluster.json",
            ),
        ],
        "rotate" => &[
            (
                "Roll the machines to a changed template",
                "remuda rotate -f templates.yaml",
            ),
            (
                "Only name the templates, to keep them in git",
                "remuda rotate -f templates.yaml --print",
            ),
        ],
        "migrate" => &[
            (
                "Check and rehearse",
                "remuda migrate --from workers --to general --dry-run",
            ),
            (
                "Stop while it can be undone",
                "remuda migrate --from workers --to general --keep-source",
            ),
            (
                "Undo it",
                "remuda migrate --from workers --to general --rollback",
            ),
        ],
        "serve" => &[
            (
                "Reconcile the cluster's Fleet resources",
                "remuda serve --metrics-listen :8080",
            ),
            (
                "Reconcile a file, and serve an autoscaler",
                "remuda serve -f fleet.yaml --autoscaler-listen 127.0.0.1:8086",
            ),
            (
                "Try it with no cloud",
                "remuda serve -f fleet.yaml --snapshot cluster.json",
            ),
        ],
        "certify" => &[
            ("Make them if they are missing", "remuda certify"),
            ("Replace them", "remuda certify --renew"),
        ],
        "render" => &[
            (
                "The policy that a Fleet needs",
                "remuda render iam -f fleet.yaml",
            ),
            (
                "Its Cluster API objects",
                "remuda render capi -f fleet.yaml",
            ),
        ],
        "render schema" => &[(
            "For an editor's YAML support",
            "remuda render schema > fleet.schema.json",
        )],
        "render iam" => &[
            ("For apply", "remuda render iam -f fleet.yaml"),
            (
                "For a job that only plans",
                "remuda render iam -f fleet.yaml --read-only",
            ),
        ],
        "render hardware" => &[(
            "Register servers",
            "remuda render hardware -f hardware.csv -n tink | kubectl apply -f -",
        )],
        "render capi" => &[(
            "For a current Cluster API",
            "remuda render capi -f fleet.yaml --api-version v1beta2",
        )],
        "render autoscaler" => &[(
            "With certificates from cert-manager",
            "remuda render autoscaler -f fleet.yaml --certificates cert-manager",
        )],
        "render operator" => &[
            (
                "With the rights for one Fleet",
                "remuda render operator -f fleet.yaml --image example.com/remuda:1",
            ),
            (
                "Install only the CRD",
                "remuda render operator --crd-only | kubectl apply -f -",
            ),
        ],
        "render operators" => &[(
            "Start a description of your own",
            "remuda render operators > operators.yaml",
        )],
        "completions" => &[
            (
                "Bash",
                "remuda completions bash > /etc/bash_completion.d/remuda",
            ),
            ("Zsh", "remuda completions zsh > \"${fpath[1]}/_remuda\""),
            (
                "Fish",
                "remuda completions fish > ~/.config/fish/completions/remuda.fish",
            ),
        ],
        "man" => &[(
            "Install them for yourself",
            "remuda man --out ~/.local/share/man/man1",
        )],
        _ => &[],
    }
}
