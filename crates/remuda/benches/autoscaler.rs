//! Times an autoscaler's loop over 5,000 nodes, against as many empty calls. See docs/dev/benchmarks.md.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use remuda_operator::autoscaler::wire::cloud_provider_client::CloudProviderClient;
use remuda_operator::autoscaler::wire::{NodeRef, Nothing, OneGroup, OneNode};
use serde_json::Value;
use tonic::transport::Channel;

const NODES: usize = 5000;
/// Enough to span several of the server's own looks at the cluster.
const LOOPS: usize = 40;
const SCAN_INTERVAL_SECONDS: f64 = 10.0;

type Client = CloudProviderClient<Channel>;

/// Dropping it ends it.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    write_cluster(folder.path());
    let (_server, address) = serve(folder.path());
    let mut client = Client::new(
        Channel::from_shared(format!("http://{address}"))
            .unwrap()
            .connect()
            .await
            .unwrap(),
    );

    let mut loops = Vec::new();
    let mut empties = Vec::new();
    for _ in 0..LOOPS {
        let started = Instant::now();
        let calls = one_loop(&mut client).await;
        loops.push(started.elapsed().as_secs_f64());
        let started = Instant::now();
        for _ in 0..calls {
            client.cleanup(Nothing {}).await.unwrap();
        }
        empties.push(started.elapsed().as_secs_f64());
    }
    println!(
        "{:<8} {:>8} {:>12} {:>8} {:>11}",
        "", "loop, s", "as empty, s", "x empty", "x interval"
    );
    [&mut loops, &mut empties]
        .into_iter()
        .for_each(|items| items.sort_by(f64::total_cmp));
    for (title, rank) in [("median", LOOPS / 2), ("slowest", LOOPS - 1)] {
        let full = loops[rank];
        let empty = empties[rank];
        println!(
            "{title:<8} {full:>8.3} {empty:>12.3} {:>8.2} {:>11.3}",
            full / empty,
            full / SCAN_INTERVAL_SECONDS
        );
    }
}

fn write_cluster(folder: &Path) {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../benchmarks/make_cluster.py"
    );
    assert!(
        Command::new("python3")
            .args([script, &NODES.to_string()])
            .arg(folder)
            .status()
            .unwrap()
            .success()
    );
    let fleet = std::fs::read_to_string(folder.join("fleet.yaml")).unwrap();
    let range =
        format!("size: {{min: {NODES}, max: 9000}}\n      autoscaling: {{groupPerZone: true}}");
    std::fs::write(
        folder.join("fleet.yaml"),
        fleet.replace(&format!("size: {NODES}"), &range),
    )
    .unwrap();
}

/// Returns once the server has taken the cluster's nodes over, with its address.
fn serve(folder: &Path) -> (Server, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_remuda"));
    let arguments = "serve -f fleet.yaml --snapshot cluster.json --speed 1 -o json --autoscaler-listen 127.0.0.1:0";
    command
        .env_clear()
        .current_dir(folder)
        .args(arguments.split(' '))
        .stdout(Stdio::piped());
    let mut server = Server(command.spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let mut address = None;
    loop {
        let event: Value =
            serde_json::from_str(&lines.next().expect("the server has ended").unwrap()).unwrap();
        let mut words = event["message"].as_str().unwrap_or_default().split(' ');
        address = address.or_else(|| {
            words
                .find(|word| word.starts_with("127.0.0.1:"))
                .map(str::to_owned)
        });
        match event["phase"].as_str() {
            Some("Settled") => break,
            Some("Changing") | None => {}
            Some(_) => panic!("{event}"),
        }
    }
    std::thread::spawn(move || lines.count());
    (server, address.unwrap())
}

/// One call after another, as an autoscaler makes them. Returns how many there were.
async fn one_loop(client: &mut Client) -> usize {
    client.refresh(Nothing {}).await.unwrap();
    let groups = client
        .node_groups(Nothing {})
        .await
        .unwrap()
        .into_inner()
        .node_groups;
    let mut nodes = 0;
    for group in &groups {
        let which = || OneGroup {
            id: group.id.clone(),
        };
        client.node_group_target_size(which()).await.unwrap();
        client.node_group_template_node_info(which()).await.unwrap();
        for instance in client
            .node_group_nodes(which())
            .await
            .unwrap()
            .into_inner()
            .instances
        {
            let node = Some(NodeRef {
                provider_id: instance.id,
                labels: usual_labels(),
                ..NodeRef::default()
            });
            let found = client
                .node_group_for_node(OneNode { node })
                .await
                .unwrap()
                .into_inner()
                .node_group;
            assert_eq!(found.as_ref(), Some(group));
            nodes += 1;
        }
    }
    assert_eq!(nodes, NODES);
    2 + 3 * groups.len() + nodes
}

/// An autoscaler sends all of a node's labels with each lookup.
fn usual_labels() -> std::collections::BTreeMap<String, String> {
    (0..16)
        .map(|index| {
            (
                format!("node.kubernetes.io/label-{index}"),
                "a-usual-value".to_owned(),
            )
        })
        .collect()
}
