vcl 4.1;

import cookie;
import xkey;

backend shop { .host = "127.0.0.1"; .port = "BACKEND_PORT"; }

sub vcl_recv {
	# Varnish listens on loopback only, so purges need no ACL here.
	if (req.method == "PURGE") {
		return (synth(200, "Purged " + xkey.purge(req.http.xkey)));
	}
	if (req.method != "GET") {
		return (pass);
	}
	# The shop's only parameters are campaigns'.
	set req.url = regsub(req.url, "\?.*", "");
	if (req.url == "/account") {
		cookie.parse(req.http.Cookie);
		cookie.keep("session");
		set req.http.Cookie = cookie.get_string();
	} else {
		unset req.http.Cookie;
	}
	return (hash);
}

sub vcl_hash {
	hash_data(req.http.Cookie);
}

sub vcl_backend_response {
	set beresp.do_esi = beresp.http.Surrogate-Control ~ "ESI/1.0";
}

sub vcl_deliver {
	unset resp.http.xkey;
}
