//! Who may read `/metrics`: whoever the cluster lets `get` that path.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};
use tokio::{sync::Semaphore, time::timeout};

/// A scraper's right is checked again after this long.
const TRUSTED_FOR: Duration = Duration::from_mins(1);
/// Well within a scrape's usual limit of ten seconds.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many unknown tokens are reviewed at once. Any pod can send them.
const UNKNOWN_TOKEN_REVIEWS: usize = 2;
const MAX_KNOWN: usize = 64;

pub struct Scrapers {
    /// Not the fenced one, since a standby is scraped too.
    client: Client,
    /// When each token was last found to be allowed.
    known: Mutex<HashMap<String, Instant>>,
    unknown_token_reviews: Semaphore,
}

impl Scrapers {
    pub fn new(client: Client) -> Self {
        Self { client, known: Mutex::default(), unknown_token_reviews: Semaphore::new(UNKNOWN_TOKEN_REVIEWS) }
    }

    pub async fn admit(&self, token: Option<&str>) -> Result<(), StatusCode> {
        let token = token.filter(|token| !token.is_empty()).ok_or(StatusCode::UNAUTHORIZED)?;
        let allowed_at = self.known().get(token).copied();
        if allowed_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR) {
            return Ok(());
        }
        let in_turn = async {
            let _turn = if allowed_at.is_none() { self.unknown_token_reviews.acquire().await.ok() } else { None };
            self.review(token).await
        };
        match timeout(PATIENCE, in_turn).await {
            Ok(Ok(answer)) => {
                self.remember(token, answer.is_ok());
                answer
            }
            // The metrics matter most while the API server is away.
            _ if allowed_at.is_some() => Ok(()),
            Ok(Err(error)) => {
                tracing::debug!(%error, "cannot review a scraper's token");
                Err(StatusCode::SERVICE_UNAVAILABLE)
            }
            Err(_) => Err(StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    async fn review(&self, token: &str) -> kube::Result<Result<(), StatusCode>> {
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
        let asked = TokenReview { spec, ..TokenReview::default() };
        let who = Api::<TokenReview>::all(self.client.clone()).create(&PostParams::default(), &asked).await?.status;
        let Some(user) = who.filter(|who| who.authenticated == Some(true)).and_then(|who| who.user) else {
            return Ok(Err(StatusCode::UNAUTHORIZED));
        };
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some("/metrics".into()),
                verb: Some("get".into()),
            }),
            resource_attributes: None,
        };
        let asked = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let may = Api::<SubjectAccessReview>::all(self.client.clone()).create(&PostParams::default(), &asked).await?;
        Ok(if may.status.is_some_and(|status| status.allowed) { Ok(()) } else { Err(StatusCode::FORBIDDEN) })
    }

    fn remember(&self, token: &str, is_allowed: bool) {
        let mut known = self.known();
        known.remove(token);
        if !is_allowed {
            return;
        }
        let oldest = known.iter().min_by_key(|(_, at)| **at).map(|(token, _)| token.clone());
        if let Some(oldest) = oldest.filter(|_| known.len() >= MAX_KNOWN) {
            known.remove(&oldest);
        }
        known.insert(token.to_owned(), Instant::now());
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
