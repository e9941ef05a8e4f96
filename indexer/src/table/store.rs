//! The object store that delta-rs writes checkpoints to: the local one, but a file is synced before it has its name.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fmt, future};

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use tempfile::NamedTempFile;

use super::durable::{sync_directory, temporary_in};
use super::layout::LOG;
use crate::pauses::Pauses;

const NAME: &str = "SyncedStore";

/// Reads a table's directory and writes to its log. Writes block, so it needs a runtime of its own.
#[derive(Debug)]
pub(super) struct SyncedStore {
    local: LocalFileSystem,
    log: PathBuf,
    pauses: Pauses,
}

#[derive(Debug)]
struct Upload {
    /// Gone once it is complete or aborted, or a write has failed.
    file: Option<NamedTempFile>,
    path: PathBuf,
    may_replace: bool,
    pauses: Pauses,
}

impl SyncedStore {
    pub fn new(table: &std::path::Path, pauses: Pauses) -> Result<Self> {
        Ok(Self { local: LocalFileSystem::new_with_prefix(table)?, log: table.join(LOG), pauses })
    }

    fn upload(&self, location: &Path, mode: &PutMode) -> Result<Upload> {
        Ok(Upload {
            path: self.local.path_to_filesystem(location)?,
            file: Some(temporary_in(&self.log).map_err(failed)?),
            // A reader may be in the middle of any other file of the log.
            may_replace: *mode == PutMode::Overwrite && location.filename() == Some("_last_checkpoint"),
            pauses: self.pauses.clone(),
        })
    }
}

fn failed(error: io::Error) -> Error {
    Error::Generic { store: NAME, source: error.into() }
}

impl Upload {
    fn take(&mut self) -> Result<NamedTempFile> {
        self.file.take().ok_or_else(|| failed(io::Error::other("the upload has ended")))
    }

    fn append(&mut self, payload: &PutPayload) -> Result<()> {
        let mut file = self.take()?;
        payload.iter().try_for_each(|bytes| file.write_all(bytes)).map_err(failed)?;
        self.file = Some(file);
        Ok(())
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, payload: PutPayload) -> UploadPart {
        Box::pin(future::ready(self.append(&payload)))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let file = self.take()?;
        file.as_file().sync_all().map_err(failed)?;
        self.pauses.at("checkpointing");
        let named = if self.may_replace { file.persist(&self.path) } else { file.persist_noclobber(&self.path) };
        named.map_err(|failure| match failure.error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::AlreadyExists { path: self.path.display().to_string(), source: failure.error.into() }
            }
            _ => failed(failure.error),
        })?;
        self.path.parent().map_or(Ok(()), sync_directory).map_err(failed)?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> Result<()> {
        self.file = None;
        Ok(())
    }
}

impl fmt::Display for SyncedStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{NAME}({})", self.local)
    }
}

#[async_trait]
impl ObjectStore for SyncedStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let mut upload = self.upload(location, &options.mode)?;
        upload.append(&payload)?;
        upload.complete().await
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(self.upload(location, &PutMode::Create)?))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.local.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.local.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.local.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.local.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.local.list_with_delimiter(prefix).await
    }

    /// The local store's copy would not be synced, and no checkpoint needs one.
    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(Error::NotSupported { source: "a table's log is never copied".into() })
    }
}
