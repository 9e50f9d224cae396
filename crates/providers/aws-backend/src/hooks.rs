//! The lifecycle hooks that a pool states. Those that others have put on its groups are left as they are.

use aws_sdk_autoscaling::types as sdk;
use remuda_aws::spec::{HookResult, LifecycleHook, OnAws, Transition};
use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Confidential;
use remuda_provider::Fault;

use crate::account::Account;
use crate::convert::{non_empty, signed, unsigned};
use crate::facts::mark;
use crate::fault::Called;
use crate::tags;

const LAUNCHING: &str = "autoscaling:EC2_INSTANCE_LAUNCHING";
const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

/// Notes in a group's tags that a launch's hooks are the pool's, beside those that it has set before.
pub(crate) fn claim(all: &mut Labels, launch: &Launch) {
    let mut marks = tags::list(all, tags::HOOKS);
    marks.extend(
        launch
            .settings
            .aws()
            .lifecycle_hooks
            .iter()
            .map(|hook| mark(&hook.name)),
    );
    marks.sort();
    marks.dedup();
    tags::set_list(all, tags::HOOKS, marks);
}

/// Whether a group's tags say that the pool has set the hook of this name.
pub(crate) fn is_claimed(all: &Labels, name: &str) -> bool {
    tags::list(all, tags::HOOKS).contains(&mark(name))
}

/// Brings the hooks that a group's tags claim to the launch's, and then makes the tags claim only those.
pub(crate) async fn converge(
    aws: &Account,
    group: &str,
    launch: &Launch,
    all: &mut Labels,
) -> Result<(), Fault> {
    if !all.contains_key(tags::HOOKS) {
        return Ok(());
    }
    let wanted = &launch.settings.aws().lifecycle_hooks;
    let reply = aws
        .scaling
        .describe_lifecycle_hooks()
        .auto_scaling_group_name(group)
        .send()
        .await;
    let reply = reply.called("autoscaling:DescribeLifecycleHooks")?;
    let present = Vec::from_iter(reply.lifecycle_hooks().iter().filter_map(read));
    for hook in present.iter().filter(|hook| is_claimed(all, &hook.name)) {
        if !wanted.iter().any(|lifecycle_hook| {
            lifecycle_hook.name == hook.name && can_become(hook, lifecycle_hook)
        }) {
            let call = aws
                .scaling
                .delete_lifecycle_hook()
                .auto_scaling_group_name(group);
            call.lifecycle_hook_name(&hook.name)
                .send()
                .await
                .called("autoscaling:DeleteLifecycleHook")?;
        }
    }
    for hook in wanted.iter().filter(|hook| !present.contains(hook)) {
        Box::pin(put(aws, group, hook)).await?;
    }
    tags::set_list(all, tags::HOOKS, [""; 0]);
    claim(all, launch);
    Ok(())
}

/// A hook keeps whatever a write leaves out.
fn can_become(hook: &LifecycleHook, wanted: &LifecycleHook) -> bool {
    (hook.role.is_none() || wanted.role.is_some())
        && (hook.notification_target.is_none() || wanted.notification_target.is_some())
        && (hook.metadata.is_none() || wanted.metadata.is_some())
}

async fn put(aws: &Account, group: &str, hook: &LifecycleHook) -> Result<(), Fault> {
    let call = (aws
        .scaling
        .put_lifecycle_hook()
        .auto_scaling_group_name(group)
        .lifecycle_hook_name(&hook.name))
    .lifecycle_transition(if hook.transition == Transition::Launching {
        LAUNCHING
    } else {
        TERMINATING
    })
    .heartbeat_timeout(signed(hook.timeout_seconds))
    .default_result(if hook.default_result == HookResult::Continue {
        "CONTINUE"
    } else {
        "ABANDON"
    })
    .set_notification_target_arn(hook.notification_target.clone())
    .set_role_arn(hook.role.clone())
    .set_notification_metadata(
        hook.metadata
            .as_ref()
            .and_then(Confidential::text)
            .map(str::to_owned),
    );
    call.send().await.called("autoscaling:PutLifecycleHook")?;
    Ok(())
}

/// A hook as a pool would state it.
pub(crate) fn read(hook: &sdk::LifecycleHook) -> Option<LifecycleHook> {
    let launches = hook.lifecycle_transition() == Some(LAUNCHING);
    let continues = hook.default_result() == Some("CONTINUE");
    let timeout = unsigned(hook.heartbeat_timeout());
    Some(LifecycleHook {
        name: non_empty(hook.lifecycle_hook_name())?,
        transition: if launches {
            Transition::Launching
        } else {
            Transition::Terminating
        },
        timeout_seconds: timeout.unwrap_or(LifecycleHook::default().timeout_seconds),
        default_result: if continues {
            HookResult::Continue
        } else {
            HookResult::Abandon
        },
        notification_target: non_empty(hook.notification_target_arn()),
        role: non_empty(hook.role_arn()),
        metadata: non_empty(hook.notification_metadata())
            .as_deref()
            .map(Confidential::new),
    })
}
