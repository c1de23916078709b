//! A real terminal: a tmux server that each test starts on a socket of its own.

use std::thread;
use std::time::Duration;

use crate::harness::{Run, Scratch, recorder};
use crate::top::machine;

/// An interactive shell in an 80×24 pane, in which `$TACHO` and `$RECORDER` are the binaries.
pub struct Tmux(pub Scratch);

impl Tmux {
    pub fn start() -> Self {
        let tmux = Tmux(Scratch::new());
        tmux.0.write("run.tacho", machine().bytes());
        let [tacho, recorder] = [env!("CARGO_BIN_EXE_tacho").into(), recorder()];
        let [tacho, recorder] = [("TACHO", tacho), ("RECORDER", recorder)]
            .map(|(name, path)| format!("{name}={}", path.display()));
        let shell =
            ["env", "-u", "NO_COLOR", "PS1=ready>", "TZ=UTC", &tacho, &recorder, "dash", "-i"];
        tmux.run(&[&["new-session", "-d", "-x", "80", "-y", "24"], &shell[..]].concat());
        tmux.wait_for("ready>").enter("stty -g >before");
        tmux
    }

    pub fn run(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("socket")).args(args);
        Run::from(tmux.output().expect("tmux is installed")).exits(0).stdout
    }

    pub fn keys(&self, keys: &[&str]) -> &Self {
        self.run(&[&["send-keys"], keys].concat());
        self
    }

    pub fn enter(&self, command: &str) -> &Self {
        self.keys(&["-l", command]).keys(&["Enter"])
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    pub fn property(&self, name: &str) -> String {
        self.run(&["display-message", "-p", &format!("#{{{name}}}")]).trim().to_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&str) -> bool) -> &Self {
        for _ in 0..1200 {
            if condition(&self.screen()) {
                return self;
            }
            thread::sleep(Duration::from_millis(50));
        }
        panic!("waited in vain for {what:?} in:\n{}", self.screen());
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait_until(text, |screen| screen.contains(text))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ =
            self.0.command("tmux").arg("-S").arg(self.0.path("socket")).arg("kill-server").output();
    }
}
