//! Several providers' backends as one, so that a Fleet can have pools on each and move a pool between them.

use std::sync::Arc;
use std::time::Duration;

use remuda_model::adoption::{Candidate, Predecessor};
use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp, WorkingNode};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::record::PoolRecord;

use crate::{Backend, Fault, Fence};

/// Sends a launch to the backend that its spec names, and a step on a group or a machine to the one that listed it.
#[derive(Default)]
pub(crate) struct Router {
    routes: Vec<Route>,
}

struct Route {
    names: &'static [&'static str],
    backend: Box<dyn Backend>,
    listed: Arc<Inventory>,
}

impl Route {
    fn serves(&self, spec: &MachineSpec) -> bool {
        self.names.contains(&spec.backend.as_str())
    }

    fn has_group(&self, id: &str) -> bool {
        self.listed.groups.iter().any(|group| group.id == id)
    }

    fn has_machine(&self, id: &str) -> bool {
        self.listed.machines.iter().any(|machine| machine.id == id)
    }

    fn takes(&self, step: &CloudStep) -> bool {
        match step {
            CloudStep::Grow { launch, .. }
            | CloudStep::Configure { launch, .. }
            | CloudStep::Adopt { launch, .. }
            | CloudStep::Delegate { launch, .. } => self.serves(&launch.generation.spec),
            CloudStep::Bound { group, .. }
            | CloudStep::CancelLaunches { group, .. }
            | CloudStep::DeleteGroup { group } => self.has_group(group),
            CloudStep::Remove { machine, .. } => self.has_machine(machine),
            CloudStep::Targets(_)
            | CloudStep::ReconcileServers
            | CloudStep::GarbageCollect { .. } => true,
        }
    }
}

/// These may concern what is no longer listed, and a backend passes over what is not its own.
fn is_for_all(step: &CloudStep) -> bool {
    matches!(
        step,
        CloudStep::Targets(_) | CloudStep::ReconcileServers | CloudStep::GarbageCollect { .. }
    )
}

impl Router {
    pub(crate) fn add(&mut self, names: &'static [&'static str], backend: Box<dyn Backend>) {
        self.routes.push(Route {
            names,
            backend,
            listed: Arc::default(),
        });
    }

    /// A single provider needs no routing, and its listing is then not copied.
    pub(crate) fn into_backend(self) -> Box<dyn Backend> {
        match <[Route; 1]>::try_from(self.routes) {
            Ok([only]) => only.backend,
            Err(routes) => Box::new(Router { routes }),
        }
    }

    /// Asks each in turn, and joins their answers.
    fn gather<T>(
        &mut self,
        ask: impl FnMut(&mut Route) -> Result<Vec<T>, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let answers: Vec<Vec<T>> = self.routes.iter_mut().map(ask).collect::<Result<_, _>>()?;
        Ok(answers.into_iter().flatten().collect())
    }
}

impl Backend for Router {
    fn model_on(&mut self, nodes: &[WorkingNode]) {
        self.routes
            .iter_mut()
            .for_each(|route| route.backend.model_on(nodes));
    }

    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        let route = self.routes.iter_mut().find(|route| route.serves(spec));
        let unopened = || Fault::Fatal(format!("the Fleet does not use backend {}", spec.backend));
        route.ok_or_else(unopened)?.backend.look_up(spec, zones)
    }

    fn list(&mut self, foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        let mut all = Inventory::default();
        // A listing may also take servers a step further, which another provider's trouble must not hold up.
        let listings = Vec::from_iter(
            self.routes
                .iter_mut()
                .map(|route| route.backend.list(foreign)),
        );
        for (route, listing) in self.routes.iter_mut().zip(listings) {
            route.listed = listing?;
            all.groups.extend_from_slice(&route.listed.groups);
            all.machines.extend_from_slice(&route.listed.machines);
            if let Some(servers) = &route.listed.servers {
                all.servers
                    .get_or_insert_default()
                    .extend_from_slice(servers);
            }
        }
        all.servers
            .iter_mut()
            .for_each(|servers| servers.sort_by(|a, b| a.id.cmp(&b.id)));
        Ok(Arc::new(all))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        let mut routes = self
            .routes
            .iter_mut()
            .filter(|route| route.takes(step))
            .peekable();
        if routes.peek().is_none() && !is_for_all(step) {
            return Err(Fault::Conflict(
                "no backend lists what a step is about".to_owned(),
            ));
        }
        routes.try_for_each(|route| route.backend.perform(step))
    }

    fn guard(&mut self, fence: Fence) {
        self.routes
            .iter_mut()
            .for_each(|route| route.backend.guard(fence.clone()));
    }

    fn relaunch(&mut self) -> Result<(), Fault> {
        self.routes
            .iter_mut()
            .try_for_each(|route| route.backend.relaunch())
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.routes
            .iter()
            .filter_map(|route| route.backend.poll_interval())
            .max()
    }

    fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        self.gather(|route| route.backend.candidates(name))
    }

    fn preflight(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        self.gather(|route| {
            let own = demands
                .iter()
                .filter(|demand| route.serves(&demand.launch.generation.spec));
            route.backend.preflight(&Vec::from_iter(own.cloned()))
        })
    }

    fn unstated(&mut self, pool: &PoolName, groups: &[Predecessor]) -> Result<Vec<String>, Fault> {
        self.gather(|route| {
            let own = groups
                .iter()
                .filter(|predecessor| route.has_group(&predecessor.group));
            route.backend.unstated(pool, &Vec::from_iter(own.cloned()))
        })
    }

    fn ensure_prerequisites(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        self.gather(|route| {
            let own = launches
                .iter()
                .filter(|launch| route.serves(&launch.generation.spec));
            route
                .backend
                .ensure_prerequisites(&Vec::from_iter(own.cloned()))
        })
    }

    fn release(&mut self, pool: &PoolName, entry: &PoolRecord) -> Result<Vec<String>, Fault> {
        self.gather(|route| {
            match entry
                .current
                .as_ref()
                .is_some_and(|current| route.serves(&current.spec))
            {
                true => route.backend.release(pool, entry),
                false => Ok(Vec::new()),
            }
        })
    }

    fn conclude(&mut self, is_done: bool) {
        self.routes
            .iter_mut()
            .for_each(|route| route.backend.conclude(is_done));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use remuda_model::cloud::{Group, Machine};

    use super::*;

    /// It has one group and one machine of its name, and notes that name for each listing and step.
    struct Named(&'static str, Rc<RefCell<String>>);

    impl Backend for Named {
        fn look_up(&mut self, _: &MachineSpec, _: &[String]) -> Result<LookUp, Fault> {
            Ok(LookUp {
                notes: vec![self.0.to_owned()],
                ..LookUp::default()
            })
        }

        fn list(&mut self, _: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
            if self.0 == "down" {
                return Err(Fault::Transient("503".into()));
            }
            self.1.borrow_mut().push_str(self.0);
            let groups = vec![Group {
                id: self.0.into(),
                ..Group::default()
            }];
            let machines = vec![Machine {
                id: self.0.into(),
                ..Machine::default()
            }];
            Ok(Arc::new(Inventory {
                groups,
                machines,
                servers: None,
            }))
        }

        fn perform(&mut self, _: &CloudStep) -> Result<(), Fault> {
            self.1.borrow_mut().push_str(self.0);
            Ok(())
        }

        fn poll_interval(&self) -> Option<Duration> {
            None
        }
    }

    #[test]
    fn nothing_goes_to_a_backend_by_default() {
        let steps: Rc<RefCell<String>> = Rc::default();
        let mut router = Router::default();
        router.add(&["a"], Box::new(Named("a", steps.clone())));
        router.add(&["b"], Box::new(Named("b", steps.clone())));
        assert_eq!(router.list(&[]).unwrap().machines.len(), 2);
        steps.take();

        let mut takers = |step| router.perform(&step).ok().map(|()| steps.take());
        let remove = |machine: &MachineId| CloudStep::Remove {
            machine: machine.to_owned(),
            group: None,
        };
        assert_eq!(takers(remove(&"b".into())).unwrap(), "b");
        assert_eq!(
            takers(CloudStep::DeleteGroup { group: "a".into() }).unwrap(),
            "a"
        );
        assert_eq!(
            takers(CloudStep::GarbageCollect {
                pool: "web".into(),
                spare: Vec::new()
            })
            .unwrap(),
            "ab"
        );
        assert_eq!(takers(remove(&"c".into())), None);

        let on = |backend: &str| MachineSpec {
            backend: backend.to_owned(),
            ..MachineSpec::default()
        };
        assert_eq!(router.look_up(&on("b"), &[]).unwrap().notes, ["b"]);
        assert!(router.look_up(&on("c"), &[]).is_err());
    }

    #[test]
    fn one_providers_fault_fails_the_listing_but_holds_no_other_up() {
        let calls: Rc<RefCell<String>> = Rc::default();
        let mut router = Router::default();
        router.add(&["down"], Box::new(Named("down", calls.clone())));
        router.add(&["b"], Box::new(Named("b", calls.clone())));
        assert!(matches!(router.list(&[]), Err(Fault::Transient(_))));
        assert_eq!(calls.take(), "b");
    }
}
