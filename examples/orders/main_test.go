package main

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestTheShopCrashesRecoversAndChargesOnce(t *testing.T) {
	output, err := exec.Command("go", "run", ".").CombinedOutput()
	want := regexp.MustCompile(`shop:   starting
shop:   the queue delivers order-1042
server: 1 charge; the shop died without recording it
shop:   starting
shop:   recovered order-1042 \(50000 KRW\): paid
shop:   the queue delivers order-1042
shop:   order-1042 is paid by pay_\w+ \(replayed: true\)
server: 1 charge in all
$`)
	if err != nil || !want.Match(output) {
		t.Errorf("error %v, output:\n%s", err, output)
	}
}
