//! The user data of a template: rendered anew, or taken from an earlier template where the file no longer has it.

use remuda_aws::Aws;
use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::OnAws;
use remuda_model::cloud::Launch;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::hash_in;
use remuda_provider::node::Bootstrap;
use remuda_provider::{Fault, Generations};

use super::{TemplateVersion, VERSION, own};
use crate::bootstrap::{self, UserDataForm};
use crate::session::Session;
use crate::tags;

/// The user data for a launch. `None` if EKS's own is enough.
pub(crate) async fn of(
    session: &Session,
    launch: &Launch,
    form: UserDataForm,
    inherited: &Inherited,
) -> Result<Option<String>, Fault> {
    match form {
        _ if !launch.generation.spec.aws().bootstrap.is_legible() => {
            earlier(session, &launch.generation.spec, form)
                .await
                .map(Some)
        }
        UserDataForm::Whole => bootstrap::user_data(&session.cluster, launch, inherited).map(Some),
        UserDataForm::Additions => bootstrap::additions(launch, inherited),
    }
}

/// The value of [`tags::ADDITIONS`] on a template that holds the only copy of a user's text.
pub(crate) fn tag(spec: &MachineSpec, form: UserDataForm) -> Option<&'static str> {
    (spec.aws().bootstrap != Bootstrap::default()).then_some(if form == UserDataForm::Whole {
        "whole"
    } else {
        "merged"
    })
}

/// The user data of the newest template that was made for this spec.
pub(crate) async fn earlier(
    session: &Session,
    spec: &MachineSpec,
    form: UserDataForm,
) -> Result<String, Fault> {
    let hash = Aws::OFFLINE.hash(spec);
    let mut all = own(session).await?;
    all.retain(|own| hash_in(tags::value(&own.tags, tags::GENERATION)) == hash);
    all.retain(|own| own.tags.get(tags::ADDITIONS).map(String::as_str) == tag(spec, form));
    let version = match all.last() {
        Some(newest) => TemplateVersion::get(&session.aws, &newest.id, VERSION).await?,
        None => None,
    };
    version.and_then(|version| version.user_data()).ok_or_else(|| {
        Fault::Fatal(format!(
            "generation {hash} has bootstrap additions that neither the file nor a launch template holds now; \
             put that text back under `bootstrap`"
        ))
    })
}
