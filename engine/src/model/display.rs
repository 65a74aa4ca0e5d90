//! `Display` implementations that print an enum variant's JSON name, or the value that a newtype wraps.

use std::fmt;

use serde::Serialize;

use super::{DeliveryId, DeliveryStatus, EndpointStatus, EventType, PayloadMode, Role, StopReason};
use crate::error::Resource;

macro_rules! impl_display_with_serde {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

impl_display_with_serde!(DeliveryStatus, EndpointStatus, PayloadMode, Resource, Role, StopReason);
impl_display_with_serde!(DeliveryId, EventType);
