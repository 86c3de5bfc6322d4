//! Takes a page of a list apart as it arrives. A page is limited in objects and not in bytes, so it can be gigabytes.

use std::ops::Range;

use futures::{AsyncRead, AsyncReadExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::de::{Error as _, IgnoredAny};

const READ_AHEAD: usize = 128 << 10;

pub struct Page<Body> {
    body: Body,
    buffer: Vec<u8>,
    /// Where the part of the buffer starts that has not been taken.
    start: usize,
    is_in_items: bool,
    /// Complete once there is no further item.
    pub metadata: ListMeta,
}

impl<Body: AsyncRead + Unpin> Page<Body> {
    pub fn new(body: Body) -> Self {
        Self { body, buffer: Vec::new(), start: 0, is_in_items: false, metadata: ListMeta::default() }
    }

    /// The JSON of the next object.
    pub async fn next_item(&mut self) -> kube::Result<Option<&[u8]>> {
        loop {
            match self.peek().await? {
                b']' => self.is_in_items = false,
                b',' => {}
                _ if self.is_in_items => return self.value().await.map(|item| Some(&self.buffer[item])),
                b'{' => {}
                // A connection is used again only if its last answer was read to the end.
                b'}' => {
                    return self
                        .body
                        .read_to_end(&mut self.buffer)
                        .await
                        .map(|_| None)
                        .map_err(kube::Error::ReadEvents);
                }
                _ => {
                    self.field().await?;
                    continue;
                }
            }
            self.start += 1;
        }
    }

    /// Reads a field of the list itself, or enters `items`.
    async fn field(&mut self) -> kube::Result<()> {
        let name = self.value().await?;
        let name: String = serde_json::from_slice(&self.buffer[name]).map_err(kube::Error::SerdeError)?;
        self.start += usize::from(self.peek().await? == b':');
        if name == "items" && self.peek().await? == b'[' {
            self.start += 1;
            self.is_in_items = true;
            return Ok(());
        }
        let value = self.value().await?;
        if name == "metadata" {
            self.metadata = serde_json::from_slice(&self.buffer[value]).map_err(kube::Error::SerdeError)?;
        }
        Ok(())
    }

    async fn peek(&mut self) -> kube::Result<u8> {
        loop {
            match self.buffer.get(self.start) {
                Some(byte) if byte.is_ascii_whitespace() => self.start += 1,
                Some(byte) => return Ok(*byte),
                None => self.read_more().await?,
            }
        }
    }

    async fn value(&mut self) -> kube::Result<Range<usize>> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.buffer[self.start..]).into_iter();
            // Not every value that is cut short gives an error that says so: a number that ends in `-` does not.
            if let Some(Ok(IgnoredAny)) = values.next() {
                let value = self.start..self.start + values.byte_offset();
                self.start = value.end;
                return Ok(value);
            }
            self.read_more().await?;
        }
    }

    /// Doubles what is left, so that looking for the end of a large value from its start each time stays linear.
    async fn read_more(&mut self) -> kube::Result<()> {
        // A body that is always ready would keep the thread from every other task.
        tokio::task::yield_now().await;
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = self.buffer.len().max(READ_AHEAD) as u64;
        match (&mut self.body).take(wanted).read_to_end(&mut self.buffer).await.map_err(kube::Error::ReadEvents)? {
            0 => Err(kube::Error::SerdeError(serde_json::Error::custom("the list is cut short, or is not JSON"))),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn read(list: &str) -> kube::Result<(Vec<Value>, ListMeta, usize)> {
        let mut page = Page::new(list.as_bytes());
        let mut items = Vec::new();
        while let Some(item) = page.next_item().await? {
            items.push(serde_json::from_slice(item).unwrap());
        }
        Ok((items, page.metadata, page.buffer.capacity()))
    }

    #[tokio::test]
    async fn items_come_whole_wherever_a_read_ends_in_them() {
        let item = json!({"items": [-1.5e-7, true, null], "metadata": "]}\"\\,é"});
        for shift in 0..item.to_string().len() + 30 {
            let items = [json!({"a": "x".repeat(READ_AHEAD - 20 - shift)}), item.clone(), json!({})];
            let list = json!({"items": items, "kind": "List", "metadata": {"continue": "next"}});
            let (found, metadata, _) = read(&list.to_string()).await.unwrap();
            assert_eq!((&found[..], metadata.continue_.as_deref()), (&items[..], Some("next")));
        }
    }

    #[tokio::test]
    async fn the_metadata_may_come_first_and_the_items_be_none() {
        for items in ["[ ]", "null"] {
            let list = format!("{{\n \"metadata\" : {{\"resourceVersion\": \"7\"}},\n \"items\" : {items}\n}}\n");
            let (found, metadata, _) = read(&list).await.unwrap();
            assert_eq!((found.len(), metadata.resource_version.as_deref()), (0, Some("7")));
        }
    }

    #[tokio::test]
    async fn a_large_page_is_never_held_whole() {
        let list = json!({"items": vec![json!({"a": "x".repeat(200_000)}); 100]}).to_string();
        let (found, _, room) = read(&list).await.unwrap();
        assert!(found.len() == 100 && room < list.len() / 10, "{room}");
    }

    #[tokio::test]
    async fn a_list_that_is_cut_short_is_an_error() {
        let list = r#"{"metadata":{"resourceVersion":"7"},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..list.len() {
            assert!(read(&list[..length]).await.is_err(), "{}", &list[..length]);
        }
    }
}
