# Only msp, risk, novelty and the predictive variance.
{}
