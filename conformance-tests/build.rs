//! Generates the `group!` macro, which lists every `pub async fn` in `src/cases`, so that no case can be omitted.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

/// Topics that are optional groups of `suite!`. All other topics are in the group `required`.
const OPTIONAL_GROUPS: [&str; 2] = ["durable", "shared"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/cases");
    let (mut required_topics, mut optional_rules) = (String::new(), String::new());
    let modules = fs::read_to_string("src/cases/mod.rs")?;
    for topic in modules.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')) {
        let source = fs::read_to_string(format!("src/cases/{topic}.rs"))?;
        let cases: Vec<_> =
            source.lines().filter_map(|line| line.strip_prefix("pub async fn ")?.split('(').next()).collect();
        assert!(!cases.is_empty(), "src/cases/{topic}.rs defines no case");
        let tests = format!("$crate::topic!($harness, {topic}: {});\n", cases.join(" "));
        if OPTIONAL_GROUPS.contains(&topic) {
            optional_rules += &format!("({topic}, $harness:ty) => {{ {tests} }};\n");
        } else {
            required_topics += &tests;
        }
    }
    let rules = format!("(required, $harness:ty) => {{ {required_topics} }};\n{optional_rules}");
    let definition = format!("#[doc(hidden)]\n#[macro_export]\nmacro_rules! group {{\n{rules}}}\n");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("group.rs"), definition)?)
}
