//! What blocks a drain or a rollout, and what only hurts.

use serde::Serialize;

/// Why work cannot finish. The names are part of the JSON output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BlockReason {
    /// A budget allows no disruption, and waiting will not change that.
    BudgetExhausted,
    /// More than one budget selects the pod, which the API server refuses.
    BudgetOverlap,
    /// The disruption controller cannot work the budget out.
    BudgetBroken,
    /// The pod has no controller, so nothing would replace it.
    NoController,
    /// Data that exists only on the node would be lost: a local volume, a hostPath, or an `emptyDir` if that was asked.
    LocalData,
    /// The pod's work would not be done again.
    RunningJob,
    /// The pod is marked `do-not-disrupt` or `safe-to-evict: "false"`.
    DoNotEvict,
    /// A DaemonSet runs on the old nodes, and would not run on the new.
    DaemonsetLost,
    /// A group has settings that its successor would lack.
    SettingsLost,
    /// The input lacks what decides the verdict.
    IncompleteInput,
    /// The API server would refuse to create the pod's replacement.
    NotAdmitted,
    /// The pod's replacement fits no node.
    Unschedulable,
    /// remuda cannot tell whether the pod would run again.
    Unknown,
    /// The pod comes back to the node that it was evicted from.
    PodReturns,
    /// The pod was evicted and does not go away.
    StuckTerminating,
    /// The API server keeps refusing the eviction.
    EvictionRefused,
    /// A replacement does not become ready.
    NotReady,
    VolumeAttached,
    /// The node is a Service's last healthy target.
    LastTarget,
    /// The cloud does not deliver a machine.
    LaunchFailed,
    /// A machine does not become a Ready node with its DaemonSets running.
    JoinFailed,
    /// A machine does not terminate, or cannot be found.
    MachineStuck,
    /// Removing another node would leave too few ready.
    TooFewReady,
    CanaryFailed,
    /// The backend's own update gave up.
    UpdateFailed,
    /// Something that the pool needs is missing, such as quota.
    Prerequisite,
    Paused,
    /// The time limit for the whole command has passed.
    Timeout,
}

/// Something that stops a drain or a rollout.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Blocker {
    pub reason: BlockReason,
    /// `namespace/name`.
    pub pod: Option<String>,
    pub node: Option<String>,
    /// What is at fault, such as `PodDisruptionBudget shop/api`. Blockers with one cause are shown together.
    pub cause: String,
    /// A sentence that stands alone.
    pub message: String,
    /// A command to paste into a shell, or a flag to add to remuda's, perhaps with a trailing `#` comment.
    pub fix: String,
}

impl Blocker {
    /// Whether it is a pod that may end by itself, so that a run starts all the same, and waits for it.
    pub fn is_waited_for(&self) -> bool {
        matches!(
            self.reason,
            BlockReason::RunningJob | BlockReason::DoNotEvict
        )
    }

    /// The same finding, once the user has accepted it.
    pub fn accepted(self) -> Warning {
        let Blocker {
            pod,
            node,
            cause,
            message,
            ..
        } = self;
        Warning {
            reason: WarnReason::Accepted,
            pod,
            node,
            cause,
            message,
            fix: None,
        }
    }
}

/// What hurts without blocking. The names are part of the JSON output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarnReason {
    LoneReplica,
    EmptyDir,
    ToleratesCordon,
    Webhook,
    /// `safe-to-evict: "false"` or `do-not-disrupt`.
    DoNotEvict,
    /// Its replacement fits only by preempting other pods.
    Preempts,
    /// A pod with no controller, evicted with `--force`.
    NoController,
    NodeUnreachable,
    /// Something that a pool needs may be wrong, or could not be checked.
    Prerequisite,
    /// A Job's pod starts again, and that uses up a retry.
    RunningJob,
    /// A pod leaves behind the data in its hostPath.
    LocalData,
    /// A static pod ends with its machine.
    StaticPod,
    /// It would be a blocker, but the user has accepted it.
    Accepted,
    /// An earlier run has left something behind.
    Leftover,
}

/// Something that the user should know before pods move.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub reason: WarnReason,
    /// `namespace/name`.
    pub pod: Option<String>,
    pub node: Option<String>,
    /// What it is about. Warnings with one cause are shown together.
    pub cause: String,
    pub message: String,
    pub fix: Option<String>,
}
