"""`misgiving review`: what a deployed monitor's stored verdicts show."""
