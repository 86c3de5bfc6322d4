//! Lines of text over a link, with signs of life in between.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc::{self, UnboundedSender},
    time::timeout,
};

/// A link with nothing to carry gets an empty line at once, and then this often.
const HEARTBEAT: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Takes whole lines. The link closes once it is dropped and all are written.
pub type Outlet = UnboundedSender<Arc<str>>;

pub fn line(message: &impl serde::Serialize) -> Arc<str> {
    Arc::from(serde_json::to_string(message).unwrap_or_default() + "\n")
}

/// `arrive` gets each line that is not empty, and at last what became of the other end, as a predicate.
pub fn open(
    link: impl AsyncRead + AsyncWrite + Send + 'static,
    silence: Duration,
    mut arrive: impl FnMut(Result<&str, String>) + Send + 'static,
) -> Outlet {
    let (reader, mut writer) = tokio::io::split(link);
    let (outlet, mut lines) = mpsc::unbounded_channel::<Arc<str>>();
    let (is_reading, mut has_ended) = tokio::sync::oneshot::channel::<()>();
    tokio::spawn(async move {
        writer.write_all(b"\n").await?;
        writer.flush().await?;
        while let Some(line) = timeout(HEARTBEAT, lines.recv()).await.unwrap_or_else(|_| Some("\n".into())) {
            writer.write_all(line.as_bytes()).await?;
            writer.flush().await?;
            if lines.is_empty() && has_ended.try_recv().is_ok() {
                break;
            }
        }
        writer.shutdown().await
    });
    tokio::spawn(async move {
        let mut reader = BufReader::new(reader);
        let fate = loop {
            let mut line = String::new();
            match timeout(silence, (&mut reader).take(MAX_LINE_BYTES).read_line(&mut line)).await {
                Ok(Ok(_)) if line == "\n" => {}
                Ok(Ok(_)) if line.ends_with('\n') => arrive(Ok(&line)),
                Ok(Ok(bytes)) if bytes as u64 == MAX_LINE_BYTES => {
                    break format!("sent a message of more than {} MiB", MAX_LINE_BYTES >> 20);
                }
                Ok(_) => break "left before the end: see why it stopped".to_owned(),
                Err(_) => {
                    let silence = assay_report::Duration::from(silence);
                    break format!("has been silent for {silence}: it hangs, or is cut off");
                }
            }
        };
        arrive(Err(fate));
        is_reading.send(()).ok();
    });
    outlet
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_past_the_limit_ends_the_link_and_says_so() {
        let (near, mut far) = tokio::io::duplex(1 << 16);
        let (sender, mut arrived) = mpsc::unbounded_channel();
        let _outlet = open(near, Duration::from_secs(60), move |it| drop(sender.send(it.map(str::to_owned))));
        tokio::spawn(async move { far.write_all(&[b"\nfirst\n", &[b'x'; 2 << 20][..]].concat()).await });
        assert_eq!(arrived.recv().await, Some(Ok("first\n".to_owned())));
        assert_eq!(arrived.recv().await, Some(Err("sent a message of more than 1 MiB".to_owned())));
    }
}
