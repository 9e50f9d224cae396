//! The fifteen calls.

use std::sync::{Arc, Weak};

use remuda_model::names;
use remuda_model::record::Record;
use remuda_model::time::Time;
use tonic::{Response, Status};

use super::cache::Records;
use super::group::{GroupView, InstanceView, State};
use super::requests::{Refusal, ScaleRequest};
use super::view::PoolView;
use super::wire::cloud_provider_server::CloudProvider;
use super::wire::instance_status::State as WireState;
use super::wire::{self, Nothing, OneGroup};
use super::{prices, template};
use crate::{LogEntry, SharedState};

/// The class of error after which an autoscaler tries another group.
const OUT_OF_RESOURCES: i32 = 1;

type Call<T> = tonic::Request<T>;
type Reply<T> = Result<Response<T>, Status>;

pub(super) struct ProviderService {
    pub shared: Arc<SharedState>,
    pub records: Arc<dyn Records>,
}

/// Records that take an order only while its call lasts. Past its deadline an autoscaler counts the order as failed:
/// it grows another group instead, or lets pods back on the node.
struct Awaited {
    records: Arc<dyn Records>,
    call: Weak<()>,
}

impl Records for Awaited {
    fn now(&self) -> Time {
        self.records.now()
    }

    fn edit(
        &self,
        fleet: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
    ) -> Result<(), Refusal> {
        self.records
            .edit(fleet, &mut |record| match self.call.strong_count() {
                0 => Err(Refusal::Unavailable("the caller has given up".to_owned())),
                _ => change(record),
            })
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Status {
        let text = refusal.to_string();
        match refusal {
            Refusal::UnknownGroup(_) => Status::not_found(text),
            Refusal::Invalid(_) => Status::invalid_argument(text),
            Refusal::OutOfBounds(_) => Status::failed_precondition(text),
            Refusal::Unavailable(_) => Status::unavailable(text),
        }
    }
}

impl ProviderService {
    /// An autoscaler keeps some answers for good, so none is given before the Fleets have been read.
    fn once_ready<T>(&self, answer: impl FnOnce() -> Result<T, Status>) -> Reply<T> {
        if !self.shared.is_ready() {
            return Err(Status::unavailable("remuda is still reading the cluster"));
        }
        answer().map(Response::new)
    }

    fn of_group<T>(
        &self,
        call: &Call<OneGroup>,
        look: impl FnOnce(GroupView<'_>) -> T,
    ) -> Reply<T> {
        self.once_ready(|| Ok(self.shared.groups.group(&call.get_ref().id, look)?))
    }

    fn of_pools<T>(&self, look: impl FnOnce(&[&PoolView]) -> Result<T, Status>) -> Reply<T> {
        self.once_ready(|| {
            self.shared
                .groups
                .read(|pools| look(&Vec::from_iter(pools.map(|(pool, _)| pool))))
        })
    }

    /// If the caller hangs up, a write that has been sent is seen through, so that the cache never misses an order.
    async fn order(&self, id: String, request: ScaleRequest) -> Reply<Nothing> {
        self.once_ready(|| Ok(()))?;
        let shared = Arc::clone(&self.shared);
        let call = Arc::new(());
        let records = Awaited {
            records: Arc::clone(&self.records),
            call: Arc::downgrade(&call),
        };
        let stored = tokio::task::spawn_blocking(move || {
            if let Some((fleet, target)) = shared.groups.order(&id, &request, &records)? {
                let what = match &request {
                    ScaleRequest::Increase(delta) => format!("asks for {delta} more"),
                    ScaleRequest::Decrease(delta) => {
                        format!("gives up {} of its launches", delta.unsigned_abs())
                    }
                    ScaleRequest::Delete(nodes) => format!("deletes {}", nodes.join(", ")),
                };
                shared.log(
                    &fleet,
                    LogEntry::Order(format!("The autoscaler {what}; {id} is to have {target}")),
                );
            }
            Ok::<_, Refusal>(Response::new(Nothing {}))
        });
        Ok(stored
            .await
            .map_err(|_| Status::unavailable("remuda is stopping"))??)
    }
}

fn count(number: u32) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}

fn describe(group: GroupView<'_>) -> wire::Group {
    let ((min, max), id) = (group.bounds(), group.id());
    wire::Group {
        debug: format!("{id} ({min}:{max})"),
        id,
        min_size: count(min),
        max_size: count(max),
    }
}

fn instance(InstanceView { id, state }: InstanceView) -> wire::Instance {
    let (state, error) = match state {
        State::Running => (WireState::InstanceRunning, None),
        State::Creating => (WireState::InstanceCreating, None),
        State::LaunchFailed(why) => (WireState::InstanceCreating, Some(why)),
        State::Deleting => (WireState::InstanceDeleting, None),
    };
    let error_info = error.map(|error_message| wire::InstanceError {
        error_code: "LaunchFailed".to_owned(),
        error_message,
        instance_error_class: OUT_OF_RESOURCES,
    });
    wire::Instance {
        id,
        status: Some(wire::InstanceStatus {
            instance_state: state.into(),
            error_info,
        }),
    }
}

#[tonic::async_trait]
impl CloudProvider for ProviderService {
    async fn refresh(&self, _: Call<Nothing>) -> Reply<Nothing> {
        self.once_ready(|| Ok(Nothing {}))
    }

    async fn cleanup(&self, _: Call<Nothing>) -> Reply<Nothing> {
        Ok(Response::new(Nothing {}))
    }

    async fn node_groups(&self, _: Call<Nothing>) -> Reply<wire::Groups> {
        self.once_ready(|| {
            let node_groups = self.shared.groups.read(|pools| {
                pools
                    .flat_map(|(pool, ledger)| pool.groups(ledger))
                    .map(describe)
                    .collect()
            });
            Ok(wire::Groups { node_groups })
        })
    }

    async fn node_group_for_node(&self, call: Call<wire::OneNode>) -> Reply<wire::Membership> {
        let id = call.into_inner().node.unwrap_or_default().provider_id;
        self.once_ready(|| {
            let node_group = self.shared.groups.read(|pools| {
                let mut groups = pools
                    .filter_map(|(pool, ledger)| Some(pool.group_at(ledger, pool.span_of(&id)?)));
                groups.next().map(describe)
            });
            Ok(wire::Membership { node_group })
        })
    }

    async fn node_group_target_size(&self, call: Call<OneGroup>) -> Reply<wire::Target> {
        self.of_group(&call, |group| wire::Target {
            target_size: count(group.target()),
        })
    }

    async fn node_group_nodes(&self, call: Call<OneGroup>) -> Reply<wire::Instances> {
        self.of_group(&call, |group| wire::Instances {
            instances: group.instances().into_iter().map(instance).collect(),
        })
    }

    async fn node_group_increase_size(&self, call: Call<wire::Resize>) -> Reply<Nothing> {
        let wire::Resize { id, delta } = call.into_inner();
        self.order(id, ScaleRequest::Increase(delta)).await
    }

    async fn node_group_decrease_target_size(&self, call: Call<wire::Resize>) -> Reply<Nothing> {
        let wire::Resize { id, delta } = call.into_inner();
        self.order(id, ScaleRequest::Decrease(delta)).await
    }

    async fn node_group_delete_nodes(&self, call: Call<wire::Deletion>) -> Reply<Nothing> {
        let wire::Deletion { id, nodes } = call.into_inner();
        self.order(
            id,
            ScaleRequest::Delete(nodes.into_iter().map(|node| node.provider_id).collect()),
        )
        .await
    }

    async fn node_group_template_node_info(&self, call: Call<OneGroup>) -> Reply<wire::Template> {
        self.of_group(&call, |group| {
            let span = group.next_span(&group.ledger.counts, self.records.now());
            template::template(&group.pool.spans[span].template)
        })
    }

    /// Any options at all would replace the autoscaler's flags, and zero those that have no field.
    async fn node_group_get_options(&self, call: Call<OneGroup>) -> Reply<Nothing> {
        self.of_group(&call, |_| Nothing {})
    }

    async fn gpu_label(&self, _: Call<Nothing>) -> Reply<wire::GpuLabel> {
        Ok(Response::new(wire::GpuLabel {
            label: names::GPU.to_owned(),
        }))
    }

    async fn get_available_gpu_types(&self, _: Call<Nothing>) -> Reply<wire::GpuTypes> {
        self.of_pools(|pools| {
            let gpu_types = pools
                .iter()
                .filter_map(|pool| Some((pool.gpu_type.clone()?, Nothing {})))
                .collect();
            Ok(wire::GpuTypes { gpu_types })
        })
    }

    async fn pricing_node_price(&self, call: Call<wire::NodeHire>) -> Reply<wire::Price> {
        self.of_pools(|pools| {
            Ok(wire::Price {
                price: prices::of_node(pools, call.get_ref())?,
            })
        })
    }

    async fn pricing_pod_price(&self, call: Call<wire::PodHire>) -> Reply<wire::Price> {
        self.of_pools(|pools| {
            Ok(wire::Price {
                price: prices::of_pod(pools, call.get_ref())?,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};

    use futures::FutureExt;
    use remuda_engine::Cluster;

    use super::*;
    use crate::Milestone;
    use crate::scenarios::stage::{GROUP, Stage};

    /// Reads the record when it is told to, and says whether the edit was to be stored.
    struct Slow {
        record: Record,
        go: Mutex<mpsc::Receiver<()>>,
        stored: mpsc::Sender<bool>,
    }

    impl Records for Slow {
        fn now(&self) -> Time {
            Time::default()
        }

        fn edit(
            &self,
            _: &str,
            change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
        ) -> Result<(), Refusal> {
            self.go.lock().unwrap().recv().unwrap();
            let outcome = change(Some(self.record.clone())).map(drop);
            self.stored.send(outcome.is_ok()).unwrap();
            outcome
        }
    }

    #[test]
    fn an_order_is_dropped_if_its_caller_gives_up_before_the_record_is_read() {
        let stage = Stage::with("size: {min: 3, max: 12}");
        stage.shared.set_ready_at(Milestone::Seen, []);
        let ((go, told), (stored, was_stored)) = (mpsc::channel(), mpsc::channel());
        let record = stage.sim.cluster.state().records["shop"].clone();
        let records = Arc::new(Slow {
            record,
            go: Mutex::new(told),
            stored,
        });
        let provider = ProviderService {
            shared: Arc::clone(&stage.shared),
            records,
        };
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(async {
                assert!(
                    provider
                        .order(GROUP.to_owned(), ScaleRequest::Increase(1))
                        .now_or_never()
                        .is_none()
                );
                go.send(()).unwrap();
                assert_eq!(was_stored.recv(), Ok(false));

                go.send(()).unwrap();
                provider
                    .order(GROUP.to_owned(), ScaleRequest::Increase(2))
                    .await
                    .unwrap();
            });
        assert_eq!(
            stage.shared.groups.group(GROUP, |group| group.target()),
            Ok(8)
        );
    }
}
