#!/usr/bin/perl
# Runs the commands of `slipway lab exec` inside a VM. They arrive on a virtio serial port, so they need neither sshd
# nor the network. Every line is `CALL WORD [DATA]`, where CALL is a number and DATA is hexadecimal.
#   Requests: run (the arguments, each ending in a NUL), stdin, end (of standard input), kill.
#   Replies:  stdout, stderr, more (asks for the next piece of standard input), exit (with the status in decimal).
# It is in Perl because every Debian has perl-base, and a shell cannot pass binary data without a process for each piece.
use strict;
use warnings;

# The kernel keeps one write of up to 32 KiB whole, so the lines of different calls never mix.
my $PIECE_BYTES = 8192;
my ($port, %requests_of, %group_of);

sub reply { syswrite $port, "@_\n" }

sub start_process {
  my ($work) = @_;
  my $pid = fork // die "cannot start a process: $!\n";
  return $pid if $pid;
  $work->();
  exit;
}

sub pass_input {
  my ($call, $requests, $stdin) = @_;
  reply $call, 'more';
  while (my $data = <$requests>) {
    chomp $data;
    syswrite($stdin, pack 'H*', $data) or return;
    reply $call, 'more';
  }
}

sub pass_output {
  my ($call, $name, $stream) = @_;
  while (sysread $stream, my $data, $PIECE_BYTES) { reply $call, $name, unpack 'H*', $data }
}

sub run_call {
  my ($call, $requests, @argv) = @_;
  setpgrp;
  $SIG{CHLD} = $SIG{PIPE} = 'DEFAULT';
  pipe my $command_stdin, my $stdin;
  pipe my $stdout, my $command_stdout;
  pipe my $stderr, my $command_stderr;
  my $command = start_process sub {
    open STDIN, '<&', $command_stdin;
    open STDOUT, '>&', $command_stdout;
    open STDERR, '>&', $command_stderr;
    exec '/usr/bin/env', '-i', @argv;
  };
  close $_ for $command_stdin, $command_stdout, $command_stderr;
  my $input = start_process sub { pass_input $call, $requests, $stdin };
  close $stdin;
  my $errors = start_process sub { pass_output $call, 'stderr', $stderr };
  pass_output $call, 'stdout', $stdout;
  waitpid $errors, 0;
  waitpid $command, 0;
  kill KILL => $input;
  reply $call, 'exit', $? & 127 ? 128 + ($? & 127) : $? >> 8;
}

# udev has not yet given the port its name, and the VM has no other.
my ($device) = glob '/dev/vport*';
open $port, '+<', $device or die "cannot open the serial port: $!\n";
chdir '/';
$SIG{CHLD} = $SIG{PIPE} = 'IGNORE';
while (my $line = <$port>) {
  my ($call, $word, $data) = split ' ', $line;
  if ($word eq 'run') {
    pipe my $requests, $requests_of{$call};
    $group_of{$call} = start_process sub {
      # A call sees the end of its input only when no other process holds the pipe.
      close $_ for values %requests_of;
      run_call $call, $requests, pack('H*', $data) =~ /([^\0]*)\0/g;
    };
  } elsif ($word eq 'stdin') {
    syswrite $requests_of{$call}, "$data\n" if $requests_of{$call};
  } else {
    delete $requests_of{$call};
    kill KILL => -$group_of{$call}, $group_of{$call} if $word eq 'kill' && $group_of{$call};
  }
}
