//! `serve` without a configuration file: generated keys, and the Docker image's master key.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{Process, assert_failure, build_command, check_startup};

#[test]
fn serve_generates_private_keys_reuses_them_and_prints_a_working_command() {
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let mut server = Process::start_server(&mut build_command(directory.path(), &["serve"]));
        let lines = server.stdout.by_ref().map(Result::unwrap).skip(2).take_while(|line| !line.is_empty());
        let command = lines.collect::<Vec<_>>().join("\n") + " --silent --noproxy '*'";
        let output = Command::new("sh").args(["-c", &command]).current_dir(&directory).output().unwrap();
        assert!(output.stdout.starts_with(br#"{"id":"evt_"#), "{output:?}");
        server.terminate();
    }
    for name in ["hookwright-master.key", "hookwright-api.key", "hookwright.redb"] {
        assert_eq!(directory.path().join(name).metadata().unwrap().mode() & 0o077, 0, "{name}");
    }

    let key_file = directory.path().join("hookwright-master.key");
    fs::remove_file(&key_file).unwrap();
    assert_failure(&build_command(directory.path(), &[]), &["serve"], "hookwright-master.key");
    assert!(!key_file.exists());
}

/// Returns the arguments of each `instruction` in the Dockerfile's last stage.
fn read_instructions(instruction: &str) -> Vec<String> {
    let dockerfile = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../Dockerfile")).unwrap();
    let lines = dockerfile.rsplit_once("\nFROM ").unwrap().1.lines();
    lines.filter_map(|line| Some(line.strip_prefix(instruction)?.strip_prefix(' ')?.into())).collect()
}

/// A temporary directory that represents the container's root directory.
struct Container(tempfile::TempDir);

impl Container {
    fn new() -> Self {
        let container = Self(tempfile::tempdir().unwrap());
        for directory in [container.get_volume(), container.resolve_path("/run/secrets")] {
            fs::create_dir_all(directory).unwrap();
        }
        container
    }

    fn resolve_path(&self, path: &str) -> PathBuf {
        self.0.path().join(Path::new(path).strip_prefix("/").unwrap())
    }

    fn get_volume(&self) -> PathBuf {
        self.resolve_path(&read_instructions("VOLUME")[0])
    }

    /// Builds the image's command, working directory and environment, except that it listens on loopback.
    fn build_command(&self) -> Command {
        let [entrypoint, arguments] = ["ENTRYPOINT", "CMD"]
            .map(|instruction| serde_json::from_str::<Vec<String>>(&read_instructions(instruction)[0]).unwrap());
        assert_eq!(entrypoint, ["hookwright"]);
        let mut command = build_command(&self.resolve_path(&read_instructions("WORKDIR")[0]), &[]);
        for assignment in read_instructions("ENV") {
            match assignment.split_once('=').unwrap() {
                ("HOOKWRIGHT_LISTEN", _) => &mut command,
                (name, path) if path.starts_with('/') => command.env(name, self.resolve_path(path)),
                (name, value) => command.env(name, value),
            };
        }
        command.args(arguments);
        command
    }
}

#[test]
fn the_image_requires_a_master_key_from_outside_its_volume() {
    let container = Container::new();
    let error = check_startup(&mut container.build_command(), false);
    assert!(error.contains("HOOKWRIGHT_MASTER_KEY is not set") && error.contains("/run/secrets/"), "{error}");
    assert!(!container.get_volume().join("hookwright.redb").exists());

    let secret_path = container.resolve_path("/run/secrets/hookwright_master_key");
    fs::write(&secret_path, "hunter2").unwrap();
    let error = check_startup(&mut container.build_command(), false);
    assert!(error.contains("base64 of 32 bytes") && !error.contains("hunter2"), "{error}");

    let master_key = hookwright::MasterKey::generate().expose();
    Process::start_server(container.build_command().env("HOOKWRIGHT_MASTER_KEY", &master_key)).terminate();
    fs::write(&secret_path, format!("{master_key}\n")).unwrap();
    Process::start_server(&mut container.build_command()).terminate();
    assert!(!container.get_volume().join("hookwright-master.key").exists());
}

#[test]
fn the_image_opens_an_existing_volume_once_its_master_key_is_moved_out() {
    let container = Container::new();
    Process::start_server(&mut build_command(&container.get_volume(), &["serve"])).terminate();
    assert!(check_startup(&mut container.build_command(), false).contains("hookwright-master.key"));

    let secret_path = container.resolve_path("/run/secrets/hookwright_master_key");
    fs::rename(container.get_volume().join("hookwright-master.key"), secret_path).unwrap();
    Process::start_server(&mut container.build_command()).terminate();
}

#[test]
fn the_image_runs_as_the_numeric_user_that_owns_existing_volumes() {
    assert_eq!(read_instructions("USER"), ["999:999"]);
}
