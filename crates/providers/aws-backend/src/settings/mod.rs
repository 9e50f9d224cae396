//! What groups and launch templates have that no field of a pool says, and a later generation can inherit.

pub(crate) mod fields;
pub(crate) mod group;
pub(crate) mod machine;
pub(crate) mod stated;

use remuda_model::cloud::ForeignSetting;
use serde::{Deserialize, Serialize};

use crate::bootstrap::UserDataForm;
use group::GroupSetting;
use machine::MachineSetting;

/// What a generation's groups and templates have beyond their pool's fields. It may hold secrets.
///
/// This is a stored format: add fields with defaults, and rename none.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Inheritance {
    /// The name of the group that it began with.
    pub from: String,
    pub group: Vec<GroupSetting>,
    pub machine: Vec<MachineSetting>,
    #[serde(skip)]
    pub user_data: Vec<u8>,
    /// Set if the generation is that of the adopted group itself.
    pub original: Option<Original>,
}

/// What else is known of an adopted group.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Original {
    /// EKS added its own bootstrap to the user data.
    pub is_merged: bool,
    /// What no later generation can be given.
    pub lost: Vec<ForeignSetting>,
    /// What only a pool's fields can keep.
    pub stated: Vec<ForeignSetting>,
}

impl Inheritance {
    pub(crate) fn is_empty(&self) -> bool {
        self.group.is_empty() && self.machine.is_empty() && self.user_data.is_empty()
    }

    /// The adopted group's user data byte for byte, if this is its generation and it is of the form that is needed.
    pub(crate) fn original_user_data(&self, form: UserDataForm) -> Option<&[u8]> {
        let is_of_form = self.original.as_ref()?.is_merged == (form == UserDataForm::Additions);
        (is_of_form && !self.user_data.is_empty()).then_some(&self.user_data)
    }
}
