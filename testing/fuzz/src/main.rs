//! Runs libFuzzer on the parser that `PARSER` names. If it is unset, writes the seed corpora to the working directory.
#![cfg_attr(fuzzing, no_main)]

#[cfg(not(fuzzing))]
fn main() {
    eprintln!("run scripts/fuzz, which builds this binary with libFuzzer");
}

#[cfg(fuzzing)]
mod target {
    use std::sync::LazyLock;
    use std::{env, fs, process};

    use hookwright::fuzzing::{PARSERS, Parser};

    static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
        let Ok(name) = env::var("PARSER") else { write_corpora() };
        PARSERS.iter().find(|parser| parser.name == name).expect("PARSER should name a parser")
    });

    fn write_corpora() -> ! {
        for Parser { name, example, .. } in PARSERS {
            fs::create_dir_all(name)
                .and_then(|()| fs::write(format!("{name}/example"), example))
                .expect("the working directory should be writable");
        }
        process::exit(0)
    }

    libfuzzer_sys::fuzz_target!(init: LazyLock::force(&PARSER), |bytes: &[u8]| (PARSER.run)(bytes));
}
