//! Which Services select a class. A class works that out when it is first asked.

use super::{ClassId, ClusterState};
use crate::api::{Service, has_all};

impl ClusterState {
    /// The Services that select a class's pods.
    pub fn services_of(&self, id: ClassId) -> impl Iterator<Item = &Service> {
        let class = self.class(id);
        let in_namespace = self.services.get(&class.template.namespace);
        let selects = |service: &&Service| {
            !service.selector.is_empty() && has_all(&class.template.labels, &service.selector)
        };
        let names = class.services.get_or_init(|| {
            self.has_ties.get_or_init(|| ());
            let all = in_namespace
                .into_iter()
                .flat_map(|services| services.values());
            all.filter(selects)
                .map(|service| service.name.clone())
                .collect()
        });
        names.iter().filter_map(move |name| in_namespace?.get(name))
    }

    pub(super) fn put_service(&mut self, service: Service) {
        self.forget_ties();
        let in_namespace = self.services.entry(service.namespace.clone()).or_default();
        in_namespace.insert(service.name.clone(), service);
    }
}
