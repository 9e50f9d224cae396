//! `render autoscaler`, `render operator` and `certify`.

use crate::providers::PROVIDERS;
use remuda_capi::render::Rendered;
use remuda_deploy::autoscaler::{self, CloudProviderKind};
use remuda_deploy::certificates::{self, CertificateSource, Certified};
use remuda_deploy::operator;
use remuda_model::fleet::Fleet;
use remuda_model::version::minor_of;

use super::capi::cluster_api;
use super::output::print;
use crate::args::{
    AutoscalerArgs, CertifyArgs, CloudProvider, ClusterArgs, ImageArg, Issuer, OperatorArgs,
};
use crate::exit::{Code, CommandError, Result};
use crate::{console, files, source};

impl ImageArg {
    fn or_default(&self) -> String {
        self.image.clone().unwrap_or_else(|| {
            let image = concat!("remuda:", env!("CARGO_PKG_VERSION"));
            console::note(format!(
                "no registry has {image}; build the Dockerfile, push it, and pass --image"
            ));
            image.to_owned()
        })
    }
}

pub(super) fn autoscaler(args: &AutoscalerArgs) -> Result<Code> {
    let fleet = files::fleet(&args.render.file)?;
    let newest = fleet
        .pools
        .iter()
        .filter_map(|pool| pool.machine.kubernetes_version.clone())
        .max_by_key(|version| minor_of(version));
    let unknown = || {
        CommandError::invalid(
            "the image depends on the cluster's version; set `kubernetesVersion`, or pass --kubernetes-version",
        )
    };
    let version = args
        .kubernetes_version
        .clone()
        .or(newest)
        .ok_or_else(unknown)?;
    let rendered = autoscaler::render(&fleet, &version, &provider(args, &fleet)?)
        .map_err(CommandError::invalid)?;
    Ok(print(&rendered, args.render.output))
}

fn provider(args: &AutoscalerArgs, fleet: &Fleet) -> Result<CloudProviderKind> {
    let usual = if fleet.cluster_api.is_some() {
        CloudProvider::Clusterapi
    } else {
        CloudProvider::Externalgrpc
    };
    let for_remuda =
        args.address.address.is_some() || args.certificates.is_some() || args.image.image.is_some();
    let role = args.role_arn.clone();
    let management_secret = args.management_secret.clone();
    match args.provider.unwrap_or(usual) {
        CloudProvider::Clusterapi if for_remuda => Err(CommandError::invalid(
            "--address, --certificates and --image are only for --provider externalgrpc",
        )),
        CloudProvider::Clusterapi => Ok(CloudProviderKind::ClusterApi {
            api: cluster_api(fleet)?,
            role,
            management_secret,
        }),
        CloudProvider::Externalgrpc if role.is_some() || management_secret.is_some() => {
            Err(CommandError::invalid(
                "--role-arn and --management-secret are only for --provider clusterapi; this autoscaler calls only remuda",
            ))
        }
        CloudProvider::Externalgrpc => Ok(CloudProviderKind::Remuda {
            address: args.address.address.clone().unwrap_or_default(),
            certificates: match args.certificates.unwrap_or(Issuer::Job) {
                Issuer::Job => CertificateSource::Job {
                    image: args.image.or_default(),
                },
                Issuer::CertManager => CertificateSource::CertManager,
                Issuer::Existing => CertificateSource::Existing,
            },
        }),
    }
}

pub(super) fn operator(args: &OperatorArgs) -> Result<Code> {
    let rendered = if args.crd_only {
        Rendered {
            objects: vec![operator::definition(&PROVIDERS)],
            notes: Vec::new(),
        }
    } else {
        let fleets = args
            .file
            .iter()
            .map(|path| files::fleet(path))
            .collect::<Result<Vec<_>>>()?;
        operator::render(
            &PROVIDERS,
            &fleets,
            &args.image.or_default(),
            args.role_arn.as_deref(),
        )
    };
    Ok(print(&rendered, args.output))
}

pub(super) fn certify(args: &CertifyArgs, cluster: &ClusterArgs) -> Result<Code> {
    let live = source::connect(cluster)?
        .ok_or_else(|| CommandError::invalid("a snapshot holds no Secrets; drop --snapshot"))?;
    let address = args.address.address.clone().unwrap_or_default();
    console::tell(
        match certificates::certify(live.objects().as_ref(), &address, args.renew)? {
            Certified::Kept => "The certificates are there already. --renew replaces them.",
            Certified::Issued => {
                "Made the certificates. An autoscaler that is running needs a restart to read them."
            }
        },
    );
    Ok(Code::Done)
}
