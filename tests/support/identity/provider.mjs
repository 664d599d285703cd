// A real OpenID provider on loopback. PUT /control sets its keys, clients, accounts and health.
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const state = { accounts: {}, status: 200, refreshTokens: true };
let provider;

function build(issuer) {
  return new Provider(issuer, {
    jwks: { keys: state.keys },
    clients: state.clients,
    cookies: { keys: ["a test"] },
    // `groups` is a scope that no client may ask for, as at Entra.
    scopes: ["openid", "profile", "groups"],
    claims: { profile: ["preferred_username", "groups", "realm_access", "hasgroups"] },
    conformIdTokenClaims: Boolean(state.userinfoOnly),
    pkce: { required: () => true },
    issueRefreshToken: () => state.refreshTokens,
    rotateRefreshToken: true,
    findAccount: (_, id) => state.accounts[id] && { accountId: id, claims: () => ({ sub: id, ...state.accounts[id] }) },
    extraTokenClaims: (_, token) => (token.kind === "ClientCredentials" ? state.accounts[token.clientId] : undefined),
    renderError: (context, out) => (context.body = JSON.stringify(out)),
    async loadExistingGrant({ oidc }) {
      const grant = new oidc.provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
      grant.addOIDCScope("openid profile");
      await grant.save();
      return grant;
    },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        defaultResource: ({ oidc }) => (oidc.params.grant_type === "client_credentials" ? "urn:rulith" : undefined),
        getResourceServerInfo: () => ({ scope: "", audience: "rulith-api", accessTokenFormat: "jwt" }),
      },
      rpInitiatedLogout: {
        logoutSource: (context, form) =>
          (context.body = `<html>${form}<button form="op.logoutForm" name="logout" value="yes">Yes, sign out</button>`),
      },
    },
  });
}

const server = createServer(async (request, response) => {
  if (request.url === "/control") {
    const changes = await json(request);
    Object.assign(state, changes);
    if (changes.keys) provider = build(issuer());
    response.end();
  } else if (state.status !== 200 || request.url === "/favicon.ico") {
    response.writeHead(state.status).end();
  } else if (!request.url.startsWith("/interaction/")) {
    provider.callback()(request, response);
  } else if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    response.end('<form method="post"><label>Account <input name="account"></label><button>Continue</button></form>');
  } else {
    const accountId = new URLSearchParams(await text(request)).get("account");
    await provider.interactionFinished(request, response, { login: { accountId } });
  }
});
const issuer = () => `http://localhost:${server.address().port}`;
server.listen(0, "127.0.0.1", () => console.log(issuer()));
