//! Why a TenantSLO cannot become rules.

use std::fmt::Display;

use assay_crds::tenant_slo::Reason;

/// A TenantSLO that must be changed before it can have rules.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Refusal {
    /// The reason for the `Ready` condition.
    pub reason: Reason,
    field: String,
    cause: String,
}

impl Refusal {
    /// `field` is a path, such as `spec.objectives`.
    pub fn new(reason: Reason, field: impl Display, cause: impl Display) -> Self {
        Self { reason, field: field.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn spec(field: impl Display, cause: impl Display) -> Self {
        Self::new(Reason::InvalidSpec, field, cause)
    }

    pub(crate) fn selector(field: impl Display, cause: impl Display) -> Self {
        Self::new(Reason::InvalidSelector, field, cause)
    }

    pub(crate) fn label(field: impl Display, cause: impl Display) -> Self {
        Self::new(Reason::InvalidLabel, field, cause)
    }

    /// Places the field under `parent`.
    pub(crate) fn within(self, parent: impl Display) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}
