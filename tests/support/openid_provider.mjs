// npm's oidc-provider, with a login page that takes any known name. openid.py starts it.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

// Unlike `import`, `require` looks in NODE_PATH.
const { default: Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));
const { issuer, client, users, certificate, key } = JSON.parse(process.argv[2]);

const provider = new Provider(issuer, {
  clients: [client],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  pkce: { required: () => true },
  // Its own pages load a font from the internet.
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  renderError: (context, problem) => (context.body = problem),
  findAccount: (_, sub) => users[sub] && { accountId: sub, claims: () => ({ sub, ...users[sub] }) },
});

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><label>User name <input name="user" autofocus></label></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("user");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const protocol = provider.callback();
createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, (request, response) =>
  (request.url.startsWith("/interaction/") ? logIn : protocol)(request, response),
).listen(new URL(issuer).port, "127.0.0.1");
