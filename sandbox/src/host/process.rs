//! Child processes and directories that cannot outlive this process, however it ends.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::lock;

/// A shell that leads a process group of its own and blocks on a pipe from this process.
/// The kernel closes that pipe even after SIGKILL, and the shell then runs its script.
#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn start(script: &str, argument: &Path) -> Result<Self> {
        // A group that is orphaned while a member is stopped gets SIGHUP.
        let script = format!("trap '' HUP INT TERM; read -r line; {script}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, "sandbox-watchdog"]).arg(argument).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot start /bin/sh")?))
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Only while the shell is unreaped is its id sure to name our group.
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process_group(self.group(), Signal::KILL);
        }
        let _ = self.0.wait();
    }
}

/// A temporary directory that is removed on drop, or shortly after this process dies.
#[derive(Debug)]
pub struct Scratch {
    directory: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let directory = tempfile::TempDir::with_prefix("linode-ccm-").context("cannot make a temporary directory")?;
        // The pause lets the other watchdogs end the programs that still write here.
        let watchdog = Watchdog::start(r#"sleep 1; rm -rf -- "$1""#, directory.path())?;
        Ok(Self { directory, _watchdog: watchdog })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// A program that is killed, with its descendants, on drop or when this process dies.
#[derive(Debug)]
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command` with both output streams appended to the file `log`.
    pub fn spawn(command: &mut Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let output = File::options().create(true).append(true).open(&log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let watchdog = Watchdog::start("kill -s KILL 0", &log)?;
        command.process_group(watchdog.group().as_raw_nonzero().get());
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child: Mutex::new(child), log, _watchdog: watchdog })
    }

    pub fn pid(&self) -> u32 {
        lock(&self.child).id()
    }

    /// `None` while it runs or is paused.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().ok().flatten()
    }

    pub fn is_alive(&self) -> bool {
        self.exit_status().is_none()
    }

    pub async fn exited(&self, patience: Duration) -> Result<ExitStatus> {
        let poll = async {
            loop {
                match self.exit_status() {
                    Some(status) => return status,
                    None => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        let status = tokio::time::timeout(patience, poll).await;
        status.with_context(|| format!("the process still runs after {patience:?}:\n{}", self.log_tail(30)))
    }

    /// Sends SIGINT, as Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    /// Sends SIGTERM and does not wait.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let mut child = lock(&self.child);
        // The id of a reaped child may be another process's by now.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        self.read_log(u64::MAX).unwrap_or_default()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let text = self.read_log(256 * 1024).unwrap_or_default();
        let skipped = text.lines().count().saturating_sub(lines);
        text.lines().skip(skipped).collect::<Vec<_>>().join("\n")
    }

    fn read_log(&self, last_bytes: u64) -> std::io::Result<String> {
        let (mut file, mut bytes) = (File::open(&self.log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(last_bytes)))?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// User and system time so far. Like the memory figures, it needs Linux and a living process.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = self.proc_file("stat")?;
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = ticks.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
    }

    pub fn memory_mib(&self) -> Option<f64> {
        self.status_mib("VmRSS:")
    }

    pub fn peak_memory_mib(&self) -> Option<f64> {
        self.status_mib("VmHWM:")
    }

    fn status_mib(&self, key: &str) -> Option<f64> {
        let status = self.proc_file("status")?;
        let kib: f64 = status.split_once(key)?.1.split_whitespace().next()?.parse().ok()?;
        Some(kib / 1024.0)
    }

    fn proc_file(&self, name: &str) -> Option<String> {
        self.is_alive().then(|| fs::read_to_string(format!("/proc/{}/{name}", self.pid())).ok())?
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_paused_child_dies_when_the_pipe_from_its_parent_closes() {
        let scratch = Scratch::new().unwrap();
        let mut process = Process::spawn(Command::new("sleep").arg("600"), scratch.path().join("log")).unwrap();
        process.pause();
        assert!(process.is_alive());
        drop(process._watchdog.0.stdin.take());
        assert!(!process.exited(Duration::from_secs(60)).await.unwrap().success());
    }

    #[test]
    fn a_directory_goes_when_the_pipe_from_its_parent_closes() {
        let mut scratch = Scratch::new().unwrap();
        scratch.write("file", "text").unwrap();
        drop(scratch._watchdog.0.stdin.take());
        scratch._watchdog.0.wait().unwrap();
        assert!(!scratch.path().exists());
    }
}
