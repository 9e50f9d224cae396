//! Makes the two Secrets. Their authority's key is thrown away, so it can never sign a third certificate.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use remuda_capi::json::{annotation, title};
use remuda_engine::{Fault, ObjectKind, Objects};
use serde_json::{Value, json};

use super::{CLIENT_NAME, CLIENT_SECRET, LIFETIME_HOURS, SERVER_SECRET};
use crate::workload::object;
use crate::{Address, NAMESPACE};

const SECRET: ObjectKind<'static> = ObjectKind {
    group: "",
    name: "Secret",
};
/// Marks a Secret as made here, and names the provider's host.
const ISSUED_FOR: &str = "remuda.dev/issued-for";

/// What [`certify`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certified {
    Kept,
    Issued,
}

/// Makes both Secrets unless they are there and belong together. Only `renew` replaces one that someone else made.
pub fn certify(objects: &dyn Objects, address: &Address, renew: bool) -> Result<Certified, Fault> {
    let found = [
        objects.get(SECRET, NAMESPACE, SERVER_SECRET)?,
        objects.get(SECRET, NAMESPACE, CLIENT_SECRET)?,
    ];
    let foreign = found
        .iter()
        .flatten()
        .find(|secret| annotation(secret, ISSUED_FOR).is_none());
    match (&found, foreign) {
        _ if renew => {}
        ([Some(_), Some(_)], Some(_)) => return Ok(Certified::Kept),
        (_, Some(secret)) => {
            let secret = title(secret);
            return Err(Fault::Fatal(format!(
                "someone else made {secret}, but not its partner; --renew replaces it"
            )));
        }
        ([Some(server), Some(client)], None)
            if server["data"]["ca.crt"] == client["data"]["ca.crt"]
                && annotation(server, ISSUED_FOR) == Some(&address.host) =>
        {
            return Ok(Certified::Kept);
        }
        _ => {}
    }
    let secrets = secrets(address)
        .map_err(|error| Fault::Fatal(format!("cannot make the certificates: {error}")))?;
    secrets
        .iter()
        .try_for_each(|secret| objects.apply(secret).map(drop))?;
    Ok(Certified::Issued)
}

fn secrets(address: &Address) -> Result<[Value; 2], rcgen::Error> {
    let mut params = params("remuda-authority", Vec::new())?;
    let key = KeyPair::generate()?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = params.self_signed(&key)?.pem();
    let issuer = Issuer::new(params, key);
    let secret = |name: &str, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose| {
        params.extended_key_usages = vec![usage];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let files = [
            params.signed_by(&key, &issuer)?.pem(),
            key.serialize_pem(),
            authority.clone(),
        ];
        let [certificate, key, authority] = files.map(|pem| BASE64_STANDARD.encode(pem));
        let body = json!({
            "metadata": {"annotations": {ISSUED_FOR: address.host}}, "type": "kubernetes.io/tls",
            "data": {"tls.crt": certificate, "tls.key": key, "ca.crt": authority},
        });
        Ok(object("v1", "Secret", name, body))
    };
    Ok([
        secret(
            SERVER_SECRET,
            self::params("remuda", vec![address.host.clone()])?,
            ExtendedKeyUsagePurpose::ServerAuth,
        )?,
        secret(
            CLIENT_SECRET,
            self::params(CLIENT_NAME, Vec::new())?,
            ExtendedKeyUsagePurpose::ClientAuth,
        )?,
    ])
}

/// Valid from yesterday, as clocks differ.
fn params(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    let midnight = rcgen::date_time_ymd(
        today.year().into(),
        today.month().unsigned_abs(),
        today.day().unsigned_abs(),
    );
    let hours = std::time::Duration::from_hours;
    params.not_before = midnight - hours(24);
    params.not_after = midnight + hours(LIFETIME_HOURS);
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
