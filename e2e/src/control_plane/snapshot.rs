//! Snapshots of a control plane's etcd, and restoring one as Kubernetes' manual says: with the API server stopped.

use std::path::PathBuf;

use super::{ControlPlane, etcd::Etcd};
use crate::{command, output, scratch_dir, tool};

pub struct Snapshot(PathBuf);

impl ControlPlane {
    pub async fn snapshot(&self) -> Snapshot {
        let file = scratch_dir("snapshot").join("etcd.db");
        let mut save = command(tool("etcdctl"));
        save.args(["--endpoints", &self.apart_etcd().url(), "snapshot", "save"]).arg(&file);
        let saved = output(save, "").await;
        assert!(saved.status.success(), "etcdctl snapshot save: {}", String::from_utf8_lossy(&saved.stderr));
        Snapshot(file)
    }

    /// Leaves etcd and the API server running.
    pub async fn restore(&self, snapshot: &Snapshot) {
        self.stop_api_server();
        self.restore_etcd(snapshot).await;
        self.start_api_server().await;
    }

    /// The part of a restore during which the API server has to be stopped.
    pub(crate) async fn restore_etcd(&self, snapshot: &Snapshot) {
        let Etcd { process, dir, .. } = self.apart_etcd();
        process.kill();
        std::fs::remove_dir_all(dir.join("data")).expect("remove etcd's files");
        let mut restore = command(tool("etcdctl"));
        restore.current_dir(dir).args(["snapshot", "restore", "--data-dir=data"]).arg(&snapshot.0);
        let restored = output(restore, "").await;
        assert!(restored.status.success(), "etcdctl snapshot restore: {}", String::from_utf8_lossy(&restored.stderr));
        process.start();
    }
}
