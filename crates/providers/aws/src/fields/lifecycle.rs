//! Lifecycle hooks and node repair: their tables, and their way to their types.

use crate::spec::{LifecycleHook, NodeRepair, RepairOverride};
use remuda_model::amount::Amount;
use remuda_model::time::parse_duration;

use crate::rules::lifecycle;
use remuda_document::formats::{AMOUNT_PATTERN, DURATION_PATTERN, STRING_OR_INTEGER};
use remuda_document::rule::word;
use remuda_document::shape::Shape::{List, Record, Text};
use remuda_document::shape::{Field, Item, TextFormat};
use remuda_provider::node::confidential;

const TRANSITION: TextFormat = TextFormat::one_of("transition", &["terminating", "launching"]);
const RESULT: TextFormat = TextFormat::one_of("result", &["continue", "abandon"]);
const ACTION: TextFormat = TextFormat::one_of("repair action", &["Replace", "Reboot", "NoAction"]);
const HOOK_NAME: TextFormat =
    TextFormat::new("drain", lifecycle::hook_name).pattern("^[A-Za-z0-9_/-]{1,255}$");
const HOOK_TIMEOUT: TextFormat =
    TextFormat::new("5m", lifecycle::hook_timeout).pattern(DURATION_PATTERN);
const TARGET: TextFormat =
    TextFormat::new(lifecycle::TARGET_EXAMPLE, lifecycle::notification_target).pattern("^arn:aws");
const HOOK_ROLE: TextFormat =
    TextFormat::new(lifecycle::ROLE_EXAMPLE, lifecycle::hook_role).pattern("^arn:aws");
const METADATA: TextFormat = TextFormat::new("shop", lifecycle::hook_metadata);
const LIMIT: TextFormat = TextFormat::new("20%", lifecycle::repair_limit)
    .types(STRING_OR_INTEGER)
    .pattern(AMOUNT_PATTERN);
const CONDITION: TextFormat =
    TextFormat::new("AcceleratedHardwareReady", lifecycle::condition_word);
const REASON: TextFormat = TextFormat::new("NvidiaXID13Error", lifecycle::condition_word);
const REPAIR_WAIT: TextFormat =
    TextFormat::new("10m", lifecycle::repair_wait).pattern(DURATION_PATTERN);

pub(super) const HOOK: &[Field] = &[
    Field::new("name", Text(&HOOK_NAME), "The hook's name.").required(),
    Field::new("transition", Text(&TRANSITION), "When it holds a machine.")
        .required()
        .known_as(&["lifecycleTransition"]),
    Field::new(
        "timeout",
        Text(&HOOK_TIMEOUT),
        "How long it waits for an answer, from 30s to 2h. Default: 1h.",
    )
    .known_as(&["heartbeatTimeout"]),
    Field::new(
        "defaultResult",
        Text(&RESULT),
        "What happens then. `abandon` terminates a machine that is launching. Default: abandon.",
    ),
    Field::new(
        "notificationTarget",
        Text(&TARGET),
        "The ARN of an SQS queue or an SNS topic. Needs `role`. Default: only EventBridge is told.",
    )
    .known_as(&["notificationTargetARN"]),
    Field::new(
        "role",
        Text(&HOOK_ROLE),
        "The ARN of the role as which Auto Scaling notifies it.",
    )
    .known_as(&["roleARN"]),
    Field::new(
        "metadata",
        Text(&METADATA),
        "Text for each notification. Plans show only its digest.",
    )
    .known_as(&["notificationMetadata"]),
];

pub(crate) const NODE_REPAIR: &[Field] = &[
    Field::new(
        "maxUnhealthy",
        Text(&LIMIT),
        "Repairs stop while more nodes of a group than this count or percentage are unhealthy. Default: EKS's.",
    )
    .known_as(&["maxUnhealthyNodeThresholdCount", "maxUnhealthyNodeThresholdPercentage"]),
    Field::new(
        "maxParallel",
        Text(&LIMIT),
        "How many of a group's unhealthy nodes are repaired at once, or what percentage. Default: EKS's.",
    )
    .known_as(&["maxParallelNodesRepairedCount", "maxParallelNodesRepairedPercentage"]),
    Field::new("overrides", List(&Record(&[OVERRIDE])), "What to do about particular faults.")
        .known_as(&["nodeRepairConfigOverrides"]),
];

const OVERRIDE: &[Field] = &[
    Field::new(
        "condition",
        Text(&CONDITION),
        "A condition that the node monitoring agent reports.",
    )
    .required(),
    Field::new("reason", Text(&REASON), "One of its reasons.").required(),
    Field::new(
        "after",
        Text(&REPAIR_WAIT),
        "How long it must last, in whole minutes.",
    )
    .required(),
    Field::new("action", Text(&ACTION), "What EKS does then.").required(),
];

fn seconds(item: &Item, path: &str) -> Option<u32> {
    u32::try_from(parse_duration(item.text(path)?)?.as_secs()).ok()
}

pub(super) fn hooks(pool: &Item) -> Vec<LifecycleHook> {
    let hook = |item: &Item| {
        let default = LifecycleHook::default();
        Some(LifecycleHook {
            name: item.string("name")?,
            transition: word(item.text("transition")?)?,
            timeout_seconds: seconds(item, "timeout").unwrap_or(default.timeout_seconds),
            default_result: item
                .text("defaultResult")
                .and_then(word)
                .unwrap_or(default.default_result),
            notification_target: item.string("notificationTarget"),
            role: item.string("role"),
            metadata: confidential(item, "metadata"),
        })
    };
    let mut hooks = Vec::from_iter(pool.list("lifecycleHooks").iter().filter_map(hook));
    hooks.sort_by(|a, b| a.name.cmp(&b.name));
    hooks
}

pub(super) fn node_repair(pool: &Item) -> Option<NodeRepair> {
    let fields = pool.get("nodeRepair")?;
    let exception = |item: &Item| {
        Some(RepairOverride {
            condition: item.string("condition")?,
            reason: item.string("reason")?,
            after_minutes: seconds(item, "after")? / 60,
            action: word(item.text("action")?)?,
        })
    };
    let mut overrides = Vec::from_iter(fields.list("overrides").iter().filter_map(exception));
    overrides.sort();
    Some(NodeRepair {
        enabled: pool.flag("nodeRepair") != Some(false),
        max_unhealthy: fields.text("maxUnhealthy").and_then(Amount::parse),
        max_parallel: fields.text("maxParallel").and_then(Amount::parse),
        overrides,
    })
}
