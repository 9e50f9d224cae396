//! A second proxy, before the front, for what only Cluster API's AWS provider asks of AWS.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::client::{AwsClient, AwsError, Reply, Request};

/// Longer than a passing status of the front's node groups. The provider's waiters would sleep for half a minute.
const SETTLING: Duration = Duration::from_millis(250);

/// It runs until it is dropped.
pub(crate) struct ProviderFront {
    pub client: AwsClient,
    server: Arc<tiny_http::Server>,
    thread: Option<JoinHandle<()>>,
}

struct Proxy {
    front: AwsClient,
    /// What EKS is to give as the cluster's.
    endpoint: String,
}

impl ProviderFront {
    pub(crate) fn start(front: &AwsClient, endpoint: &str) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").expect("listen on loopback"));
        let client = AwsClient::new(format!("http://{}", server.server_addr()), front.region());
        let proxy = Proxy {
            front: front.clone(),
            endpoint: endpoint.to_owned(),
        };
        let incoming = server.clone();
        let thread = thread::spawn(move || {
            incoming
                .incoming_requests()
                .for_each(|request| _ = proxy.serve(request))
        });
        Self {
            client,
            server,
            thread: Some(thread),
        }
    }
}

impl Drop for ProviderFront {
    fn drop(&mut self) {
        self.server.unblock();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Proxy {
    fn serve(&self, mut incoming: tiny_http::Request) -> io::Result<()> {
        let is_needed = |name: &str| {
            [
                "authorization",
                "content-type",
                "x-amz-target",
                "x-amzn-errortype",
            ]
            .contains(&name)
        };
        let headers = incoming.headers().iter().map(|header| {
            (
                header.field.to_string().to_lowercase(),
                header.value.to_string(),
            )
        });
        let mut request = Request {
            method: incoming.method().to_string(),
            path: incoming.url().to_owned(),
            headers: headers.filter(|(name, _)| is_needed(name)).collect(),
            body: String::new(),
        };
        incoming.as_reader().read_to_string(&mut request.body)?;
        let reply = self
            .answer(request)
            .unwrap_or_else(|error| Reply::new(502, "text/plain", error.to_string()));
        let mut text = format!(
            "HTTP/1.1 {} \r\nconnection: close\r\ncontent-length: {}\r\n",
            reply.status,
            reply.body.len()
        );
        for (name, value) in reply.headers.iter().filter(|(name, _)| is_needed(name)) {
            text += &format!("{name}: {value}\r\n");
        }
        let mut writer = incoming.into_writer();
        writer.write_all(format!("{text}\r\n{}", reply.body).as_bytes())?;
        writer.flush()
    }

    fn answer(&self, mut request: Request) -> Result<Reply, AwsError> {
        if request.path.contains("/addons") {
            return Ok(Reply::new(
                200,
                "application/json",
                json!({"addons": []}).to_string(),
            ));
        }
        if request.body.contains("Action=DescribeInstanceRefreshes") {
            let none = "<DescribeInstanceRefreshesResponse><DescribeInstanceRefreshesResult/></DescribeInstanceRefreshesResponse>";
            return Ok(Reply::new(200, "text/xml", none.to_owned()));
        }
        // moto takes only numbers for these, and they leave out no version.
        request.body = request
            .body
            .replace("&MaxVersion=%24Latest", "")
            .replace("&MinVersion=0", "");
        // EKS tags the cluster's security group, and moto does not.
        if request.body.contains("tag%3Aaws%3Aeks%3Acluster-name") {
            request.body =
                "Action=DescribeSecurityGroups&Version=2016-11-15&Filter.1.Name=group-name&Filter.1.Value.1=cluster"
                    .into();
        }
        let mut reply = self.front.send(&request)?;
        if request.path.contains("/node-groups") && request.method != "GET" {
            thread::sleep(SETTLING);
        }
        if let Ok(mut body) = serde_json::from_str::<Value>(&reply.body) {
            self.complete(&mut body);
            reply.body = body.to_string();
        }
        Ok(reply)
    }

    /// Adds what EKS always shows.
    fn complete(&self, body: &mut Value) {
        if let Some(cluster) = body.get_mut("cluster") {
            cluster["endpoint"] = self.endpoint.as_str().into();
            cluster["logging"] = json!({"clusterLogging": []});
            let access = &mut cluster["resourcesVpcConfig"];
            access["endpointPublicAccess"] = true.into();
            access["publicAccessCidrs"] = json!(["0.0.0.0/0"]);
        }
        if let Some(group) = body
            .get_mut("nodegroup")
            .filter(|nodegroup| nodegroup["nodeRepairConfig"].is_null())
        {
            group["nodeRepairConfig"] = json!({"enabled": false});
        }
    }
}
