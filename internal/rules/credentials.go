package rules

// CredentialHeaders returns the request headers that count as
// credentials: the standard ones, and those that API gateways and identity
// proxies use to name a user or a tenant.
func CredentialHeaders() []string {
	return []string{
		"Authorization", "Cookie", "Proxy-Authorization", "Signature", "Dpop",

		// API keys and tokens
		"Access-Token", "Api-Key", "Api-Token", "Apikey", "Auth-Token", "Authentication", "Job-Token",
		"Ocp-Apim-Subscription-Key", "Private-Token", "Token", "X-Access-Token", "X-Amz-Security-Token",
		"X-Api-Key", "X-Api-Secret", "X-Api-Token", "X-Apikey", "X-App-Key", "X-Auth", "X-Auth-Key",
		"X-Auth-Token", "X-Authorization", "X-Client-Id", "X-Client-Secret", "X-Functions-Key",
		"X-Goog-Api-Key", "X-Id-Token", "X-Jwt", "X-Jwt-Assertion", "X-Jwt-Payload", "X-Jwt-Token",
		"X-Rapidapi-Key", "X-Rapidapi-User", "X-Session", "X-Session-Id", "X-Session-Token",
		"X-Shopify-Access-Token", "X-Token", "X-Vault-Token",

		// Identity proxies and gateways
		"Cf-Access-Authenticated-User-Email", "Cf-Access-Client-Id", "Cf-Access-Client-Secret",
		"Cf-Access-Jwt-Assertion", "Impersonate-User", "Remote-Email", "Remote-Groups", "Remote-User",
		"Tailscale-User-Login", "Teleport-Jwt-Assertion", "X-Access-Token-Claims", "X-Amzn-Oidc-Accesstoken",
		"X-Amzn-Oidc-Data", "X-Amzn-Oidc-Identity", "X-Apigateway-Api-Userinfo", "X-Auth-Email",
		"X-Auth-Request-Access-Token", "X-Auth-Request-Email", "X-Auth-Request-Groups",
		"X-Auth-Request-Preferred-Username", "X-Auth-Request-User", "X-Auth-User", "X-Authenticated-User",
		"X-Authenticated-Userid", "X-Authentik-Email", "X-Authentik-Jwt", "X-Authentik-Uid",
		"X-Authentik-Username", "X-Consumer-Custom-Id", "X-Consumer-Id", "X-Consumer-Username",
		"X-Credential-Identifier", "X-Email", "X-Endpoint-Api-Userinfo", "X-Forwarded-Access-Token",
		"X-Forwarded-Authorization", "X-Forwarded-Email", "X-Forwarded-Groups",
		"X-Forwarded-Preferred-Username", "X-Forwarded-User", "X-Goog-Authenticated-User-Email",
		"X-Goog-Authenticated-User-Id", "X-Goog-Iap-Jwt-Assertion", "X-Hasura-Admin-Secret", "X-Hasura-Role",
		"X-Hasura-User-Id", "X-Ms-Client-Principal", "X-Ms-Client-Principal-Id", "X-Ms-Client-Principal-Name",
		"X-Ms-Token-Aad-Access-Token", "X-Ms-Token-Aad-Id-Token", "X-Pomerium-Jwt-Assertion", "X-Remote-User",
		"X-User", "X-User-Email", "X-User-Id", "X-User-Name", "X-User-Role", "X-User-Roles", "X-Userid",
		"X-Userinfo", "X-Username", "X-Vouch-User", "X-Webauth-User",

		// Client certificates, where TLS ends at a proxy
		"Client-Cert", "Ssl-Client-Cert", "Ssl-Client-Subject-Dn", "X-Amzn-Mtls-Clientcert",
		"X-Amzn-Mtls-Clientcert-Subject", "X-Arr-Clientcert", "X-Client-Cert", "X-Forwarded-Client-Cert",
		"X-Forwarded-Tls-Client-Cert", "X-Ssl-Client-Cert", "X-Ssl-Client-Dn",

		// Tenants
		"Tenant-Id", "X-Account-Id", "X-Customer-Id", "X-Org-Id", "X-Organization-Id", "X-Scope-Orgid",
		"X-Tenant", "X-Tenant-Id", "X-Workspace-Id",
	}
}
