//! The imports that the page handlers share.

pub(super) use askama::Template;
pub(super) use axum::extract::State;
pub(super) use axum::response::IntoResponse;
pub(super) use serde::{Deserialize, Serialize};

pub(super) use super::form::{Form, FormSubmission, reject_stale_form};
pub(super) use super::layout::{Layout, PageResult, render_page};
pub(super) use super::session::PortalSession;
pub(super) use super::text;
pub(super) use crate::params::{DeliveryPath, EndpointPath, EventPath, Path, Query};
pub(super) use crate::problem::ErrorCode;
pub(super) use crate::state::{Api, SharedApi};
