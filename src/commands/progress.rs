//! Tells a waiting person how far a long run has come, on standard error. A short run prints nothing.

use std::{
    cell::Cell,
    io::{IsTerminal, Write, stderr},
    pin::pin,
    time::Duration,
};

use tokio::time::sleep;

#[derive(Default)]
pub struct Progress(Cell<Option<(usize, usize)>>);

impl Progress {
    pub fn set(&self, done: usize, total: usize) {
        self.0.set(Some((done, total)));
    }

    pub async fn show_during<T>(&self, work: impl Future<Output = T>) -> T {
        // A terminal gets one line that is rewritten and then wiped; a log gets fewer lines, which stay.
        let (pause, wipe, end) = if stderr().is_terminal() { (1, "\r\x1b[K", "") } else { (5, "", "\n") };
        let mut work = pin!(work);
        loop {
            tokio::select! {
                result = &mut work => {
                    _ = write!(stderr(), "{wipe}");
                    return result;
                }
                () = sleep(Duration::from_secs(pause)) => {
                    let line = self.0.get().map(|(done, total)| format!("Examined {done} of {total} objects"));
                    _ = write!(stderr(), "{wipe}{}{end}", line.as_deref().unwrap_or("Reading the cluster and the account"));
                }
            }
        }
    }
}
