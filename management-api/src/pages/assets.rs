//! Serves the style sheet, script and logo of the admin pages.

use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};

use super::prelude::*;
use super::theme::Pages;

#[derive(Deserialize)]
pub(super) struct AssetPath {
    name: String,
}

pub(super) async fn get_asset(State(api): State<SharedApi>, Path(path): Path<AssetPath>) -> PageResult {
    let Pages { accent: [red, green, blue], logo, .. } = api.get_theme();
    let (media_type, content): (_, Bytes) = match (path.name.as_str(), logo) {
        ("style.css", _) => {
            let style = include_str!("../../assets/style.css");
            ("text/css; charset=utf-8", format!("{style}:root {{ --accent: rgb({red} {green} {blue}); }}\n").into())
        }
        ("script.js", _) => ("text/javascript; charset=utf-8", include_str!("../../assets/script.js").into()),
        ("logo", Some(logo)) => (logo.media_type, logo.content.clone()),
        ("logo", None) => ("image/svg+xml", include_str!("../../assets/logo.svg").into()),
        _ => return Err(ErrorCode::NotFound.with_detail("no such file")),
    };
    Ok(([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=300")], content).into_response())
}
