package testserver

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// nginxConfig takes the server's address and the two parts given to StartNginx.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	upstream backend { %[2]s }
	server { listen %[1]s; %[3]s }
}
`

// StartNginx runs nginx for this test alone. upstream holds the directives of
// an upstream block named "backend", and server those of its one server block.
func StartNginx(t testing.TB, upstream, server string) *Server {
	t.Helper()
	return Start(t, &Kind{
		Name:        "nginx",
		programs:    []string{"nginx"},
		crashSignal: "KILL",
		install: func(s *Server) error {
			return os.WriteFile(filepath.Join(s.dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, s.Addr, upstream, server), 0o644)
		},
		flags: func(s *Server) []string { return []string{"-p", s.dir, "-c", "nginx.conf", "-e", "stderr"} },
		ping: func(s *Server) error {
			conn, err := net.Dial("tcp", s.Addr)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	})
}
