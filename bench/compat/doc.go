// Package compat tests corral beside real third-party routers and middleware.
package compat
