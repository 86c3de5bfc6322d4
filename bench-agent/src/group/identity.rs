//! A member's key, and TLS between members that know each other by their public keys alone (RFC 7250).

use std::{collections::HashSet, fs, io::Write, num::NonZeroU32, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use anyhow::Context;
use assay_report::roster::{Member, fingerprint};
use ring::pbkdf2;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};

const KEY_FILE: &str = "member.key";
const TOKEN_ROUNDS: NonZeroU32 = NonZeroU32::new(20_000).unwrap();
/// What comes before the seed in a private key, as in section 10.3 of RFC 8410.
const ED25519_PKCS8_HEAD: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    /// Makes a key, and leaves it in the folder for the pod's steps.
    pub fn create(folder: &Path) -> anyhow::Result<Self> {
        let key = ring::signature::Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new());
        let key = key.ok().context("the system gives no random numbers")?;
        let path = folder.join(KEY_FILE);
        let file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(key.as_ref()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Self::load(folder)
    }

    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(KEY_FILE);
        let key = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::of(key)
    }

    /// The key that all who know this secret have.
    pub fn of_token(token: &str) -> anyhow::Result<Self> {
        let mut seed = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, TOKEN_ROUNDS, b"gpu-assay fabric", token.as_bytes(), &mut seed);
        Self::of([&ED25519_PKCS8_HEAD[..], &seed].concat())
    }

    fn of(key: Vec<u8>) -> anyhow::Result<Self> {
        let key = default_provider().key_provider.load_private_key(PrivatePkcs8KeyDer::from(key).into())?;
        let public = key.public_key().context("the key has no public half")?.to_vec();
        Ok(Self(Arc::new(CertifiedKey::new(vec![public.into()], key))))
    }

    /// As a roster has it.
    pub fn public_key(&self) -> String {
        hex::encode(&self.0.cert[0])
    }

    /// `clients` are the fingerprints of their keys.
    pub fn as_server_of(&self, clients: impl IntoIterator<Item = String>) -> Result<ServerConfig, Error> {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(Known(clients.into_iter().collect())))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.0.clone())));
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    pub fn as_client_of(&self, server_key: &str) -> Result<ClientConfig, Error> {
        Ok(ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Known([fingerprint(server_key)].into())))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.0.clone()))))
    }
}

fn default_provider() -> CryptoProvider {
    #[allow(
        deprecated,
        reason = "the workspace is built on ring, and nothing that members say is secret after its step"
    )]
    rustls::crypto::ring::default_provider()
}

/// The place of the member that has this key.
pub fn place_of(key: &CertificateDer<'_>, members: &[Member]) -> Option<usize> {
    let key = hex::encode(key);
    members.iter().position(|member| member.key == key)
}

/// Accepts the keys that have these fingerprints, and no other.
#[derive(Debug)]
struct Known(HashSet<String>);

type Signature = Result<HandshakeSignatureValid, Error>;

impl Known {
    fn check(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        self.0.get(&fingerprint(&hex::encode(key))).map(drop).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// What rustls asks of the verifiers of both ends.
macro_rules! signatures_by_raw_keys {
    () => {
        fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signature {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            text: &[u8],
            key: &CertificateDer<'_>,
            by: &DigitallySignedStruct,
        ) -> Signature {
            let algorithms = default_provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(text, &SubjectPublicKeyInfoDer::from(&key[..]), by, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Known {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    signatures_by_raw_keys!();
}

impl ClientCertVerifier for Known {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    signatures_by_raw_keys!();
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    fn identity() -> Identity {
        Identity::create(tempfile::tempdir().unwrap().path()).unwrap()
    }

    /// Whether the client and the server each take the other for the member that the roster has.
    async fn handshake(roster: [&Identity; 2], client: &Identity, server: &Identity) -> [bool; 2] {
        let [follower, leader] =
            roster.map(|it| Member { node: "n".into(), address: [127, 0, 0, 1].into(), key: it.public_key() });
        let (near, far) = tokio::io::duplex(1 << 16);
        let name = ServerName::from(leader.address);
        let connect = TlsConnector::from(Arc::new(client.as_client_of(&leader.key).unwrap())).connect(name, near);
        let accept =
            TlsAcceptor::from(Arc::new(server.as_server_of([fingerprint(&follower.key)]).unwrap())).accept(far);
        let (connected, accepted) = tokio::join!(connect, accept);
        [connected.is_ok(), accepted.is_ok()]
    }

    #[tokio::test]
    async fn neither_end_takes_a_stranger_for_a_member_even_one_that_shows_its_public_key() {
        let [follower, leader, stranger] = [(); 3].map(|()| identity());
        let posing_as =
            |member: &Identity| Identity(CertifiedKey::new(member.0.cert.clone(), stranger.0.key.clone()).into());
        let roster = [&follower, &leader];
        assert_eq!(handshake(roster, &follower, &leader).await, [true, true]);
        for outsider in [&stranger, &posing_as(&follower)] {
            assert!(!handshake(roster, outsider, &leader).await[1]);
        }
        for outsider in [&stranger, &posing_as(&leader)] {
            assert!(!handshake(roster, &follower, outsider).await[0]);
        }
    }
}
