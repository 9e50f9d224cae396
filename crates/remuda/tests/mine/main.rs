#![allow(dead_code)]
mod iam;
mod lifecycle;
mod run;
mod single;
mod site;
mod windows;
